"""`lunglens synthesize`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lunglens.cli.options import (
    Ages,
    Changes,
    DataSets,
    LabelColumn,
    Quick,
    RecipeName,
    Renames,
    needs,
    open_data,
)


class Method(StrEnum):
    STYLEGAN = "stylegan"
    CYCLEGAN = "cyclegan"


def synthesize(
    data: DataSets,
    out: Annotated[Path, Option(metavar="DIR", help="For the films and their manifest.")],
    method: Annotated[
        Method, Option(help="Make films from noise, or translate real ones.")
    ] = Method.STYLEGAN,
    count: Annotated[
        int | None,
        Option(min=1, max=10**6, help="Films of each class; else as many as balance the classes."),
    ] = None,
    recipe: RecipeName = "xccnet",
    quick: Quick = False,
    changes: Changes = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Train a generator on the training split, and write marked synthetic films."""
    with needs("train"):
        from lunglens.training.recipe import load_recipe
        from lunglens.training.synthesis import synthesize as synthesis

    loaded = load_recipe(recipe, [method.value] + ["quick"] * quick, changes or ())
    datasets = [open_data(path, renames, label_column, ages) for path in data]
    report = synthesis.synthesize(datasets, loaded, out, count)
    typer.echo(report["summary"])
    typer.echo(
        f"KID {report['kid']:.3f}; real training films reach {report['kid_of_real_films']:.3f}"
    )
    typer.echo(f"The films are in {out}")
    if report["shows_patients"]:
        typer.echo("Each is a patient's film, altered. Guard them as you do the originals.")
