"""A whole federation in one process, set beside each site alone and all the films pooled."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from lunglens.datasets.dataset import Dataset
from lunglens.errors import LunglensError
from lunglens.evaluation.comparison import Answers, Row, tabulate
from lunglens.evaluation.metrics import Decisions
from lunglens.federation.client import Client
from lunglens.federation.cutting import cut
from lunglens.federation.films import open_site, read_data
from lunglens.federation.finishing import describe_model, server_learner, write_model
from lunglens.federation.grids import LocalGrid
from lunglens.federation.learners.learner import Learner
from lunglens.federation.plan import Plan
from lunglens.federation.results import Json, results_of
from lunglens.federation.server import Outcome, Server
from lunglens.federation.site import Site
from lunglens.model import folder as files
from lunglens.reports.federation_report import write_federation
from lunglens.training.cache import key_of
from lunglens.training.films import Film
from lunglens.training.run import Run
from lunglens.training.starting import SCRATCH, holding, signature_of

log = logging.getLogger(__name__)

FEDERATED, POOLED = "federated", "pooled"
BASELINES = ("alone", POOLED)


@dataclass(frozen=True, slots=True)
class Setting:
    """How the data becomes sites, and what the federation is set beside."""

    datasets: Sequence[Dataset]
    sites: int
    skew: float = 0.0
    test_share: float | None = None
    baselines: Sequence[str] = BASELINES

    def site_names(self) -> list[str]:
        names = [dataset.name for dataset in self.datasets]
        each, rest = divmod(self.sites, len(names))
        if rest:
            raise LunglensError(f"--sites must be a multiple of the {len(names)} data sets")
        if len(set(names)) < len(names):
            raise LunglensError("two of the data sets have the same name; rename one")
        if unknown := [name for name in self.baselines if name not in BASELINES]:
            raise LunglensError(f"there is no baseline {unknown[0]!r}; give alone, pooled or none")
        return names if each == 1 else [f"{name}-{n + 1}" for name in names for n in range(each)]


def simulate(plan: Plan, setting: Setting, out: Path, base: Path | None = None) -> Json:
    """Leave the federation's model and its report at `out`. The same call again resumes."""
    files.check_free(out, ours=SCRATCH)
    learner = server_learner(plan, out, base)
    run = read_data(plan, setting.datasets, out, setting.test_share)
    run.require_each_class()
    signature = key_of(plan, setting.skew, signature_of(replace(run, base=base), plan.stages()))
    with holding(out):
        simulation = _Simulation(plan, setting, run, learner, signature)
        server, outcome = simulation.train(FEDERATED, plan, simulation.sites)
        baselines = simulation.baselines()
        results = results_of(plan, outcome.record, server.test(outcome))
        results["baselines"] = {
            name: msgspec.to_builtins(other.record.rounds) for name, other in baselines.items()
        }
        results["tables"] = simulation.compare({FEDERATED: outcome} | baselines)
        write_federation(results, out)
        spec = describe_model(plan, learner, outcome)
        write_model(learner, outcome.record.design, outcome.weights, spec)
    return results


class _Simulation:
    def __init__(
        self, plan: Plan, setting: Setting, run: Run, learner: Learner, signature: str
    ) -> None:
        self.plan, self.setting, self.run = plan, setting, run
        self.learner, self.signature = learner, signature
        parts, each = list[list[Film]](), len(plan.sites) // len(setting.datasets)
        for source in range(len(setting.datasets)):
            own = [film for film in run.films if film.source == source]
            parts += cut(own, each, setting.skew, run.seed)
        self.sites = {
            name: self._open(name, plan, part) for name, part in zip(plan.sites, parts, strict=True)
        }

    def train(self, name: str, plan: Plan, sites: Mapping[str, Site]) -> tuple[Server, Outcome]:
        log.info("Training: %s", name)
        grid = LocalGrid({name: Client(site) for name, site in sites.items()})
        server = Server(plan, self.learner, grid)
        return server, server.train(self.run.scratch / f"{key_of(name)}.rounds", self.signature)

    def baselines(self) -> dict[str, Outcome]:
        """Each is a federation of one site, so that nothing else differs."""
        lone = {}
        if POOLED in self.setting.baselines:
            lone[POOLED] = self._open(POOLED, self.plan.alone(POOLED), self.run.films)
        if "alone" in self.setting.baselines:
            lone |= {f"{name} alone": site for name, site in self.sites.items()}
        outcomes = {}
        for name, site in lone.items():
            plan = self.plan.alone(name)
            if not all((*site.description.train.values(), *site.description.val.values())):
                log.warning("Leaving out %s: it lacks a class", name)
                continue
            itself = Site(plan, site.learner, site.description.ages, site.ledger)
            outcomes[name] = self.train(name, plan, {name: itself})[1]
        return outcomes

    def compare(self, outcomes: Mapping[str, Outcome]) -> dict[str, list[Row]]:
        """Test every model on each data set's whole test split, whichever sites hold it."""
        tables = {}
        for source, dataset in enumerate(self.setting.datasets):
            tested = [site for site in self.sites.values() if site.learner.tests]
            if sites := [site for site in tested if site.learner.tests[0].source == source]:
                answers = {name: _answers(sites, outcome) for name, outcome in outcomes.items()}
                tables[dataset.name] = tabulate(answers)
        return tables

    def _open(self, name: str, plan: Plan, films: list[Film]) -> Site:
        run = replace(self.run, films=films, scratch=self.run.scratch / key_of(name)[:16])
        return open_site(name, plan, run, self.setting.datasets)


def _answers(sites: Sequence[Site], outcome: Outcome) -> Answers:
    model = outcome.record.design, outcome.weights, outcome.calibration
    decisions = Decisions.pooled([site.decide(*model) for site in sites])
    return Answers(np.arange(len(decisions.truth)), decisions, np.zeros(0), [])
