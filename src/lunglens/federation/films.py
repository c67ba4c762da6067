"""The films of a site, or of all the sites of a simulation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lunglens.datasets.classes import check_labels
from lunglens.datasets.dataset import SPLITS, Dataset
from lunglens.datasets.splits import resplit
from lunglens.datasets.trials import thin
from lunglens.errors import LunglensError
from lunglens.federation.learners import learner_for
from lunglens.federation.plan import Plan
from lunglens.federation.site import Site
from lunglens.training.run import Run
from lunglens.training.starting import empty_run, read_films
from lunglens.training.train import validated_ages

log = logging.getLogger(__name__)


def read_data(
    plan: Plan, datasets: Sequence[Dataset], out: Path, test_share: float | None = None
) -> Run:
    """Read all three splits, as `train` cuts them, or anew with that share for test."""
    recipe = plan.stages()
    most, seed = recipe.settings.most_films, recipe.settings.seed
    for dataset in datasets:
        check_labels(dataset, plan.classes)
    if most:
        log.warning("This is a trial on a few films; report no figure from its model")
        datasets = [thin(dataset, most, seed) for dataset in datasets]
    if test_share:
        datasets = [replace(d, samples=resplit(d.samples, seed, test_share)) for d in datasets]
    run = replace(empty_run(recipe, out, None), classes=plan.classes, positive=plan.positive)
    run.films = read_films(run, datasets, SPLITS)
    return run


def open_site(name: str, plan: Plan, run: Run, datasets: Sequence[Dataset]) -> Site:
    """Prepare the run's films. A site may lack a class, which the others then teach."""
    counts = [len(run.real(split)) for split in SPLITS]
    log.info("%s has %d films to train on, %d to validate and %d to test", name, *counts)
    if min(counts[:2]) < 2:
        raise LunglensError(f"{name} has too few patients to train and validate on")
    run.scratch.mkdir(parents=True, exist_ok=True)
    return Site(plan, learner_for(plan, run), validated_ages(run, datasets), run.scratch / "spent")
