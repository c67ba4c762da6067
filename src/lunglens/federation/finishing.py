"""The model folder that a federation leaves. It is written without a film, so it tells of none."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec

from lunglens.arrays import Floats
from lunglens.datasets.ages import age_range
from lunglens.federation.learners import learner_for
from lunglens.federation.learners.learner import Learner
from lunglens.federation.messages import Design
from lunglens.federation.plan import Plan
from lunglens.federation.server import Outcome
from lunglens.federation.weights import Weights
from lunglens.model import folder as files
from lunglens.model.card import write_card
from lunglens.training.starting import empty_run

TOLD = ("rounds", "epochs", "strategy", "mu", "live_norms", "secure", "epsilon")  # in model.json


def server_learner(plan: Plan, out: Path, base: Path | None) -> Learner:
    """Give one that has no films. Its anatomy graph is the shipped one, as at the sites."""
    return learner_for(plan, replace(empty_run(plan.stages(), out, None), base=base))


def describe_model(plan: Plan, learner: Learner, outcome: Outcome) -> files.ModelSpec:
    record, base = outcome.record, learner.run.base
    earlier = files.read_spec(base) if base else None
    rounds = [done for done in record.rounds[: record.best_round] if not done.rolled_back]
    taught = [name for name in plan.sites if any(name in done.sites for done in rounds)]
    validated = {name: record.sites[name] for name in outcome.calibrated_at}
    ages = age_range(age for site in validated.values() for age in site.ages or (None,))
    settings = msgspec.to_builtins(plan)
    return files.ModelSpec(
        name=plan.recipe["name"],
        classes=plan.classes,
        positive=plan.positive,
        preprocessing=learner.run.preprocessor.settings,
        head="linear",
        calibration=outcome.calibration,
        ages=ages or (earlier.ages if earlier else None),
        trained_on=(earlier.trained_on if earlier else ())
        + tuple(files.DataUsed(name, record.sites[name].train) for name in taught),
        validated_on=tuple(files.DataUsed(name, site.val) for name, site in validated.items()),
        recipe=plan.recipe | {"federation": {key: settings[key] for key in TOLD}},
        chosen=learner.chosen,
    )


def write_model(learner: Learner, design: Design, weights: Floats, spec: files.ModelSpec) -> None:
    folder, network = learner.run.folder, learner.network(design)
    Weights(network).write(weights)
    learner.export(network.eval())
    shutil.copyfile(files.SHIPPED / files.ANATOMY, folder / files.ANATOMY)
    write_card(folder, spec)
    files.write_spec(folder, spec)
