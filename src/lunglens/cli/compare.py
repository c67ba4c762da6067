"""`lunglens compare`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lunglens.cli.options import (
    Ages,
    Changes,
    Data,
    LabelColumn,
    Positive,
    Quick,
    Renames,
    listed,
    needs,
    open_data,
)


def compare(
    data: Data,
    recipes: Annotated[str, Option(metavar="A,B,...", help="The first is the reference.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the models, the table and the report.")],
    also: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Test on this too. Repeatable.")
    ] = None,
    resplit: Annotated[
        bool, Option("--resplit", help="Cut anew by patient, whatever the data states.")
    ] = False,
    test_share: Annotated[
        float | None, Option(min=0.05, max=0.5, help="Resplit, and test on this share, not 0.1.")
    ] = None,
    quick: Quick = False,
    changes: Changes = None,
    positive: Positive = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Train recipes on one split, and test them side by side. The same command resumes."""
    with needs("train"):
        from lunglens.model.prediction import NOTICE
        from lunglens.reports.comparison_report import describe, write_comparison
        from lunglens.training import compare as comparing
        from lunglens.training.recipe import load_recipes

    names = comparing.expand_studies(listed(recipes, "--recipes"))
    loaded = load_recipes(names, ["quick"] * quick, changes or ())
    dataset, *others = (open_data(p, renames, label_column, ages) for p in (data, *(also or ())))
    contest = comparing.Contest(
        dataset, others, test_share or (0.1 if resplit else None), positive or ()
    )
    for name, rows in write_comparison(comparing.compare(contest, loaded, out), out).items():
        typer.echo(describe(name, rows))
    typer.echo(f"The report is {out / 'report.html'}\n{NOTICE}")
