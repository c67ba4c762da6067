"""`lunglens federate`"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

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
    listed,
    needs,
    open_data,
    open_recipe,
)
from lunglens.federation.wishes import Wishes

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
    mu: Mu = Wishes.mu,
    live_norms: LiveNorms = Wishes.live_norms,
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
        from lunglens.federation.plan import LEAST_SUMMED, make_plan

    datasets = [open_data(path, renames, label_column, ages) for path in data]
    count = sites or (len(data) if len(data) > 1 else PAPER_SITES)
    others = [name for name in listed(baselines, "--baselines") if name != "none"]
    setting = simulation.Setting(datasets, count, skew, test_share, others)
    is_open = server_sees_updates or count < LEAST_SUMMED  # here, nothing leaves the machine
    wishes = Wishes(rounds, epochs, strategy.value, mu, live_norms, is_open, epsilon)
    loaded, start = open_recipe(recipe, base, quick, changes)
    classes = find_classes(datasets)
    plan = make_plan(loaded, start, classes, positive or (), setting.site_names(), wishes)
    _report(simulation.simulate(plan, setting, out, start), out)


@app.command()
def init(
    sites: Annotated[str, Option(metavar="A,B,...", help="The sites' names.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the server's kit and each site's.")],
    address: Annotated[
        str, Option(metavar="HOST:PORT", help="Where the sites reach the server.")
    ] = "127.0.0.1:9092",
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="Else those of --from, or normal,pneumonia.")
    ] = None,
    quorum: Annotated[
        int | None, Option(min=1, help="The fewest sites in a round; else a majority.")
    ] = None,
    deadline: Annotated[
        float, Option(min=1, max=43_200, metavar="SECONDS", help="For each step of a round.")
    ] = Wishes.deadline,
    recipe: RecipeName = "default",
    base: Base = None,
    rounds: Rounds = None,
    epochs: Epochs = None,
    strategy: Strategy = Method.fedavg,
    mu: Mu = Wishes.mu,
    live_norms: LiveNorms = Wishes.live_norms,
    server_sees_updates: SeesUpdates = False,
    epsilon: Epsilon = None,
    quick: Quick = False,
    changes: Changes = None,
    positive: Positive = None,
) -> None:
    """Settle a federation's plan, and make its certificates and one kit a site."""
    with needs("federated"):
        from lunglens.datasets.dataset import clean
        from lunglens.federation.kits import write_kits
        from lunglens.federation.plan import make_plan
        from lunglens.federation.privacy import guarantee
        from lunglens.model.folder import read_spec

    loaded, start = open_recipe(recipe, base, quick, changes)
    usual = read_spec(start).classes if start else ("normal", "pneumonia")
    names = tuple(sorted(set(map(clean, listed(classes, "--classes"))))) if classes else usual
    wishes = Wishes(rounds, epochs, strategy.value, mu, live_norms, server_sees_updates, epsilon)
    wishes = replace(wishes, quorum=quorum, deadline=deadline)
    plan = make_plan(loaded, start, names, positive or (), listed(sites, "--sites"), wishes)
    typer.echo(write_kits(plan, address, start, out))
    if plan.epsilon:
        typer.echo(guarantee(plan))


@app.command()
def server(
    kit: Annotated[Path, Argument(help="The folder `server` that init made.")],
    out: Out,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="To listen on; 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int | None, Option(min=1, max=65535, help="Else the one in the kits.")] = None,
) -> None:
    """Run the rounds, and write the model. The same command again resumes."""
    with needs("federated"):
        from lunglens.federation.deployment import run_server

    _report(run_server(kit, out, host, port), out)


@app.command()
def site(
    kit: Annotated[Path, Argument(help="This site's folder from init.")],
    data: DataSets,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the shared model here, once it is done.")
    ] = None,
    renames: Renames = None,
    label_column: LabelColumn = "label",
    ages: Ages = None,
) -> None:
    """Take part with this hospital's films. The same command again rejoins."""
    with needs("federated"):
        from lunglens.federation.deployment import run_site

    run_site(kit, [open_data(path, renames, label_column, ages) for path in data], out)
    typer.echo(f"The model is in {out}" if out else "The federation has finished")


def _report(results: dict[str, Any], out: Path) -> None:
    from lunglens.model.prediction import NOTICE
    from lunglens.reports.federation_report import summarize

    for text in summarize(results):
        typer.echo(text)
    typer.echo(f"The model is in {out}, and the report is {out / 'report.html'}\n{NOTICE}")
