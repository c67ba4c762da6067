"""What a federation agrees on before it starts. Each site holds the server to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from lunglens.datasets.classes import find_positive
from lunglens.errors import LunglensError
from lunglens.federation.wishes import Strategy, Wishes
from lunglens.training.recipe import Recipe, Settings
from lunglens.training.stages import STAGES
from lunglens.training.train import check_base, inherited_positive

LEAST_SUMMED = 3  # of two, each could subtract its own update from the sum
MOST_SITES = 100
HEAD_EPOCHS = 30  # for EDLNet's head, whose stage has no schedule
SHARED_STAGES = ("synthesize", "enhance", "segment", "classify", "extract", "edlnet", "calibrate")


class Plan(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    recipe: dict[str, Any]
    """Resolved, so that it needs no file."""
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    sites: tuple[str, ...]
    rounds: int
    epochs: int
    """In all the rounds together."""
    strategy: Strategy
    mu: float
    """FedProx's pull towards the round's starting weights."""
    live_norms: float
    """The share of the rounds in which BatchNorm still follows each site's batches."""
    secure: bool
    quorum: int
    deadline: float
    """In seconds, for each step of a round."""
    epsilon: float | None

    def stages(self) -> Recipe:
        tables = {key: table for key, table in self.recipe.items() if key in STAGES}
        settings = {key: value for key, value in self.recipe.items() if key not in STAGES}
        return Recipe(
            msgspec.convert(settings, Settings),
            {key: msgspec.convert(table, STAGES[key]) for key, table in tables.items()},
        )

    def alone(self, name: str) -> "Plan":
        """Give the plan of one site that trains by itself for as many epochs, as `train` would."""
        return msgspec.structs.replace(
            self,
            sites=(name,),
            rounds=self.epochs,
            strategy="fedavg",
            live_norms=1.0,
            secure=False,
            quorum=1,
            epsilon=None,
        )


def make_plan(
    recipe: Recipe,
    base: Path | None,
    classes: tuple[str, ...],
    positive: Sequence[str],
    sites: Sequence[str],
    wishes: Wishes,
) -> Plan:
    if base:
        earlier = check_base(recipe, base)
        positive = positive or inherited_positive(earlier, classes)
    table, count, secure = _federated(recipe), len(sites), not wishes.server_sees_updates
    if not 2 <= count <= MOST_SITES:
        raise LunglensError(f"a federation has from 2 to {MOST_SITES} sites, not {count}")
    if secure and count < LEAST_SUMMED:
        raise LunglensError(
            f"secure aggregation needs {LEAST_SUMMED} sites or more. With {count}, the server sees "
            "each site's update; if every site accepts that, add --server-sees-updates"
        )
    # A majority, or the server could ask two halves for both of a site's secrets.
    least = max(LEAST_SUMMED, count // 2 + 1) if secure else 1
    quorum = wishes.quorum or max(least, count // 2 + 1)
    if not least <= quorum <= count:
        raise LunglensError(f"the quorum of these sites must be from {least} to {count}")
    if wishes.epsilon is not None and not 0 < wishes.epsilon <= 100:
        raise LunglensError("--epsilon must be above 0 and at most 100")
    if wishes.epsilon and "synthesize" in table:
        raise LunglensError("--epsilon cannot cover a generator, which learns from every patient")
    schedule = table["classify"]["schedule"] if "classify" in table else {"epochs": HEAD_EPOCHS}
    epochs = schedule["epochs"] = wishes.epochs or schedule["epochs"]
    return Plan(
        recipe=table,
        classes=classes,
        positive=find_positive(classes, positive),
        sites=tuple(sites),
        rounds=wishes.rounds or epochs,
        epochs=epochs,
        strategy=wishes.strategy,
        mu=wishes.mu,
        live_norms=wishes.live_norms,
        secure=secure,
        quorum=quorum,
        deadline=wishes.deadline,
        epsilon=wishes.epsilon,
    )


def _federated(recipe: Recipe) -> dict[str, Any]:
    """Give the recipe as a federation runs it, or say why it cannot."""
    table = recipe.resolved()
    if others := [name for name in recipe.stages if name not in SHARED_STAGES]:
        raise LunglensError(
            f"the stage [{others[0]}] does not federate; `default`, `timm:NAME` and `edlnet` do"
        )
    if table.get("segment", {}).get("network", "anatomy") != "anatomy":
        raise LunglensError("sites cannot share a trained segmenter; use segment.network=anatomy")
    if classify := table.get("classify"):
        if classify["schedule"]["decay"] == "plateau":
            raise LunglensError("a federation's schedule.decay is cosine or none, not plateau")
        classify["int8"] = False  # it is fitted to films, and the server has none
        classify["schedule"]["average"] = 0.0  # the sites' mean takes its place
    if edlnet := table.get("edlnet"):
        usable = [name for name in ("forest", "anova", "none") if name in edlnet["selectors"]]
        if not usable:
            raise LunglensError("a federation's edlnet.selectors is forest, anova or none")
        if "svm" not in edlnet["classifiers"]:
            raise LunglensError("a federation's EDLNet has a hinge-loss head, so it needs `svm`")
        edlnet |= {"combine": False, "selectors": usable[:1], "classifiers": ["svm"]}
    return table
