"""What several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lunglens.errors import LunglensError

if TYPE_CHECKING:
    from lunglens.datasets.dataset import Dataset
    from lunglens.training.recipe import Recipe


def _folder(name: str) -> Path:
    from lunglens.model.folder import SHIPPED

    return SHIPPED if name == "shipped" else Path(name)


Paths = Annotated[list[str], Argument(metavar="PATH...", help="Films, or folders of them.")]
Data = Annotated[Path, Argument(help="Class folders, or a CSV or xlsx manifest.")]
DataSets = Annotated[list[Path], Argument(help="Data sets: class folders, or manifests.")]
ModelFolder = Annotated[
    Path | None,
    Option("--model", metavar="DIR", parser=_folder, help="A model folder; else the shipped one."),
]
Renames = Annotated[
    list[str] | None, Option("--map", metavar="LABEL=CLASS", help="Rename a label. Repeatable.")
]
LabelColumn = Annotated[
    str, Option(metavar="NAME", help="The column of labels; `cause` gives Kermany three classes.")
]
Prevalence = Annotated[
    float | None,
    Option(metavar="SHARE", help="Give probabilities for where this share has pneumonia, as 0.05."),
]
Ages = Annotated[
    str | None, Option(metavar="FROM-TO", help="Keep only patients of these ages in years, as 1-5.")
]
RecipeName = Annotated[str, Option(metavar="NAME", help="A recipe's name, or its file.")]
Base = Annotated[
    str | None, Option("--from", metavar="MODEL", help="Fine-tune this model folder, or `shipped`.")
]
Quick = Annotated[bool, Option("--quick", help="A real but tiny run, to try a set-up.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Positive = Annotated[
    list[str] | None, Option(metavar="CLASS", help="A class that means pneumonia. Repeatable.")
]
Images = Annotated[bool, Option(help="Show films in the report. They can carry burned-in names.")]


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn a missing import into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise LunglensError(
            f"this command needs the {extra} extra ({error.name} is missing). "
            f'In your clone of lunglens, run: pip install ".[{extra}]"'
        ) from None


def listed(text: str, option: str) -> list[str]:
    if not (names := [name for part in text.split(",") if (name := part.strip())]):
        raise LunglensError(f"{option} names nothing")
    return names


def open_recipe(
    name: str, base: str | None, quick: bool, changes: list[str] | None
) -> tuple["Recipe", Path | None]:
    """Also give the folder of the model to fine-tune, if there is one."""
    from lunglens.training.recipe import load_recipe

    presets = ["fine_tune"] * bool(base) + ["quick"] * quick
    start = _folder(base) if base else None
    return load_recipe(name, presets, changes or (), start), start


def open_data(
    path: Path, renames: list[str] | None, label_column: str, ages: str | None
) -> "Dataset":
    from lunglens.datasets.ages import keep_ages
    from lunglens.datasets.loading import load_dataset

    names = {}
    for rename in renames or ():
        old, _, new = rename.rpartition("=")
        if not (old.strip() and new.strip()):
            raise LunglensError(f"--map {rename!r} is not LABEL=CLASS, as in --map 1=pneumonia")
        names[old] = new
    bounds = re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", ages or "")
    if ages and not bounds:
        raise LunglensError(f"--ages {ages!r} is not FROM-TO in whole years, as in --ages 1-5")
    dataset = load_dataset(path, names, label_column)
    return keep_ages(dataset, int(bounds[1]), int(bounds[2])) if bounds else dataset
