"""`lunglens federate`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    listed,
    needs,
    open_data,
)

if TYPE_CHECKING:
    from lunglens.training.recipe import Recipe

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Train one model at several hospitals. No film leaves its site.",
)

PAPER_SITES = 4


class Method(StrEnum):
    fedavg = "fedavg"
    fedprox = "fedprox"


Out = Annotated[Path, Option(metavar="DIR", help="The model folder to write, with its report.")]
Base = Annotated[
    str | None, Option("--from", metavar="MODEL", help="Fine-tune this model folder, or `shipped`.")
]
Rounds = Annotated[int | None, Option(min=1, max=10_000, help="Else one for each epoch.")]
Epochs = Annotated[
    int | None, Option(min=1, max=10_000, help="In all the rounds together; else the recipe's.")
]
Strategy = Annotated[Method, Option(help="FedProx holds sites nearer.")]
Mu = Annotated[float, Option(min=0, help="The strength of FedProx.")]
LiveNorms = Annotated[
    float, Option(min=0, max=1, help="The share of the rounds before BatchNorm is fixed.")
]
SeesUpdates = Annotated[
    bool, Option("--server-sees-updates", help="Do without secure aggregation.")
]
Epsilon = Annotated[float | None, Option(help="Add differential privacy, with this budget.")]


@app.command()
def simulate(
    data: DataSets,
    out: Out,
    sites: Annotated[
        int | None, Option(min=2, help="In all. Else one for each data set, or 4 of a single one.")
    ] = None,
    skew: Annotated[
        float, Option(min=0, max=10, help="How unevenly the classes are cut: 0 is even, 1 strong.")
    ] = 0,
    test_share: Annotated[
        float | None, Option(min=0.05, max=0.5, help="Cut anew by patient, with this test share.")
    ] = None,
    baselines: Annotated[
        str, Option(metavar="A,B", help="Also train these: alone, pooled, or none.")
    ] = "alone,pooled",
    recipe: RecipeName = "default",
    base: Base = None,
    rounds: Rounds = None,
    epochs: Epochs = None,
    strategy: Strategy = Method.fedavg,
    mu: Mu = 0.01,
    live_norms: LiveNorms = 0.5,
    server_sees_updates: SeesUpdates = False,
    epsilon: Epsilon = None,
    quick: Quick = False,
    changes: Changes = None,
    positive: Positive = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Run a federation on this machine, beside each site alone and all films pooled."""
    with needs("federated"):
        from lunglens.datasets.classes import find_classes
        from lunglens.federation import simulation
        from lunglens.federation.plan import LEAST_SUMMED, Wishes, make_plan

    datasets = [open_data(path, renames, label_column, ages) for path in data]
    count = sites or (len(data) if len(data) > 1 else PAPER_SITES)
    others = [name for name in listed(baselines, "--baselines") if name != "none"]
    setting = simulation.Setting(datasets, count, skew, test_share, others)
    is_open = server_sees_updates or count < LEAST_SUMMED  # here, nothing leaves the machine
    wishes = Wishes(rounds, epochs, strategy.value, mu, live_norms, is_open, epsilon)
    loaded, start = _recipe(recipe, base, quick, changes)
    classes = find_classes(datasets)
    plan = make_plan(loaded, start, classes, positive or (), setting.site_names(), wishes)
    _report(simulation.simulate(plan, setting, out, start), out)


def _recipe(
    name: str, base: str | None, quick: bool, changes: list[str] | None
) -> tuple["Recipe", Path | None]:
    from lunglens.model.folder import SHIPPED
    from lunglens.training.recipe import load_recipe

    presets = ["fine_tune"] * bool(base) + ["quick"] * quick
    start = None if base is None else SHIPPED if base == "shipped" else Path(base)
    return load_recipe(name, presets, changes or ()), start


def _report(results: dict[str, Any], out: Path) -> None:
    from lunglens.model.prediction import NOTICE
    from lunglens.reports.federation_report import summarize

    for text in summarize(results):
        typer.echo(text)
    typer.echo(f"The model is in {out}, and the report is {out / 'report.html'}\n{NOTICE}")
