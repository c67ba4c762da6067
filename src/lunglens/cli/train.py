"""`lunglens train`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lunglens.cli.options import (
    Ages,
    Changes,
    DataSets,
    LabelColumn,
    Positive,
    Quick,
    RecipeName,
    Renames,
    needs,
    open_data,
)


def train(
    data: DataSets,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    recipe: RecipeName = "default",
    base: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Fine-tune this model folder, or `shipped`."),
    ] = None,
    quick: Quick = False,
    changes: Changes = None,
    positive: Positive = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Train a model. The same command again resumes a run that was stopped."""
    with needs("train"):
        from lunglens.model.folder import SHIPPED
        from lunglens.training import train as training
        from lunglens.training.recipe import load_recipe
        from lunglens.training.teamwork import is_first

    datasets = [open_data(path, renames, label_column, ages) for path in data]
    presets = ["fine_tune"] * bool(base) + ["quick"] * quick
    start = None if base is None else SHIPPED if base == "shipped" else Path(base)
    training.train(
        datasets, load_recipe(recipe, presets, changes or ()), out, start, positive or ()
    )
    if is_first():
        typer.echo(f"The model is in {out}")
