"""`lunglens train`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lunglens.cli.options import (
    Ages,
    Base,
    Changes,
    DataSets,
    LabelColumn,
    Positive,
    Quick,
    RecipeName,
    Renames,
    needs,
    open_data,
    open_recipe,
)


def train(
    data: DataSets,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    recipe: RecipeName = "default",
    base: Base = None,
    quick: Quick = False,
    changes: Changes = None,
    positive: Positive = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Train a model. The same command again resumes a run that was stopped."""
    with needs("train"):
        from lunglens.training import train as training
        from lunglens.training.teamwork import is_first

    datasets = [open_data(path, renames, label_column, ages) for path in data]
    loaded, start = open_recipe(recipe, base, quick, changes)
    training.train(datasets, loaded, out, start, positive or ())
    if is_first():
        typer.echo(f"The model is in {out}")
