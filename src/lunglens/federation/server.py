"""The server's course: meet the sites, run the rounds, calibrate and test. It sees no film."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.evaluation.calibration import fit_calibration
from lunglens.federation.counts import Counts, as_outputs
from lunglens.federation.grids import SiteGrid
from lunglens.federation.learners.learner import Learner
from lunglens.federation.members import Members
from lunglens.federation.messages import Design, Request, Step, Tested
from lunglens.federation.plan import Plan
from lunglens.federation.progress import Progress, Record, Round
from lunglens.federation.weights import Weights
from lunglens.model.calibration import Calibration, log_odds
from lunglens.training.stages.calibrate import Calibrate
from lunglens.training.validation import calibrated_loss

log = logging.getLogger(__name__)

SETBACK = 0.15  # of validation loss; a round that loses less is never rolled back
GRACE = 15.0  # seconds for the sites to find a server that has come back

BySite = Mapping[str, Counts]


@dataclass(frozen=True, slots=True)
class Outcome:
    record: Record
    weights: Floats
    calibration: Calibration
    calibrated_at: list[str]


class Server:
    def __init__(self, plan: Plan, learner: Learner, grid: SiteGrid) -> None:
        self.plan, self.learner, self.grid = plan, learner, grid
        self.members = Members(grid, plan)

    def train(self, checkpoint: Path, signature: str) -> Outcome:
        """Run the rounds that `checkpoint` lacks, and calibrate the best."""
        if progress := Progress.read(checkpoint, signature):
            log.info("Resuming after round %d", len(progress.record.rounds))
            self.members.known = progress.record.sites
            self.members.wait_for(len(progress.record.sites), GRACE)
            weights = Weights(self.learner.network(progress.record.design))
        else:
            design = self._meet()
            weights = Weights(self.learner.network(design))
            start = weights.read()
            # A new head has nothing to lose, so its first round is not judged against it.
            counts = self._counts("validate", design, start) if self.learner.run.base else {}
            sites = self.members.known
            record = Record(signature=signature, sites=sites, design=design, latest=counts)
            progress = Progress(record, start, start)
        while len(progress.record.rounds) < self.plan.rounds:
            self._round(progress, weights)
            progress.write(checkpoint)
        return self._calibrate(progress.record, weights.as_stored(progress.best_weights))

    def test(self, outcome: Outcome) -> dict[str, Tested]:
        request = Request("test", outcome.record.design, calibration=outcome.calibration)
        answers = self.members.ask(request, outcome.weights, Tested | None)
        return {name: tested for name, tested in answers.items() if tested}

    def _meet(self) -> Design:
        """Give every site until the deadline to appear, and then make do with a quorum."""
        self.members.wait_for(len(self.grid.names), self.plan.deadline)
        self.members.require_quorum()
        sites = self.members.known.values()
        for name in self.plan.classes:
            if not (any(s.train[name] for s in sites) and any(s.val[name] for s in sites)):
                raise LunglensError(f"the sites lack films of {name!r} to train and validate on")
        return self.learner.design(
            films=round(sum(site.films for site in sites) / len(sites)),
            maps_opacity=any(site.has_boxes for site in sites),
            average=lambda step, vector: self.members.average(Request(step), vector)[0],
        )

    def _round(self, progress: Progress, weights: Weights) -> None:
        record, grid, began = progress.record, self.grid, time.monotonic()
        number, sent, received = len(record.rounds) + 1, grid.to_sites, grid.from_sites
        request = Request("train", record.design, number)
        update, summed = self.members.average(request, progress.weights)
        moved = weights.advanced(progress.weights, update)
        counts = self._counts("validate", record.design, moved) if np.isfinite(moved).all() else {}
        has_numbers = bool(counts) and all(counts.values())
        is_bad = not has_numbers or self._is_setback(counts, record.latest)
        if not is_bad:
            progress.weights, record.latest = moved, counts
            now, best = self._losses(counts, record.best)
            if now < best:
                progress.best_weights, record.best, record.best_round = moved, counts, number
        done = Round(
            number=number,
            sites=summed,
            rolled_back=is_bad,
            loss=self._loss(counts) if has_numbers else None,
            auc=self._auc(counts) if has_numbers else None,
            site_auc={name: self._auc({name: own}) for name, own in counts.items() if own},
            bytes_to_sites=grid.to_sites - sent,
            bytes_from_sites=grid.from_sites - received,
            seconds=time.monotonic() - began,
        )
        record.rounds.append(done)
        loss = "none" if done.loss is None else f"{done.loss:.4f}"
        how = f"{', '.join(summed)}; validation loss {loss}" + "; rolled back" * is_bad
        log.info("Round %d of %d: %s", number, self.plan.rounds, how)

    def _is_setback(self, counts: BySite, before: BySite) -> bool:
        """Tell whether a round lost over half of what the model had gained on guessing."""
        now, then = self._losses(counts, before)
        luck = sum(films for own in counts.values() for _, films in own) ** -0.5
        return now - then > max(SETBACK, luck, (math.log(len(self.plan.classes)) - then) / 2)

    def _losses(self, new: BySite, old: BySite) -> tuple[float, float]:
        """Judge both on the same sites, or a round would win by an absence."""
        if not (both := [name for name in new if old.get(name)]):
            return self._loss(new), math.inf
        return self._loss({n: new[n] for n in both}), self._loss({n: old[n] for n in both})

    def _loss(self, counts: BySite) -> float:
        return calibrated_loss(as_outputs(counts.values(), self.learner.run.is_positive))

    def _auc(self, counts: BySite) -> float | None:
        outputs = as_outputs(counts.values(), self.learner.run.is_positive)
        if outputs.is_ill.all() or not outputs.is_ill.any():
            return None
        scores = log_odds(outputs.logits, outputs.positive)
        return float(roc_auc_score(outputs.is_ill, scores, sample_weight=outputs.weights))

    def _counts(self, step: Step, design: Design, weights: Floats) -> dict[str, Counts]:
        return self.members.ask(Request(step, design), weights, Counts)

    def _calibrate(self, record: Record, weights: Floats) -> Outcome:
        if not record.best_round:
            raise LunglensError("every round was rolled back; lower the learning rate")
        log.info("Keeping the weights of round %d", record.best_round)
        counts = self._counts("calibrate", record.design, weights)
        outputs = as_outputs(filter(None, counts.values()), self.learner.run.is_positive)
        if len(set(outputs.labels)) < len(self.plan.classes):
            raise LunglensError(
                "the sites that answered lack a class, so the model cannot be calibrated. Once "
                "the others are back, the same command resumes"
            )
        stage = self.learner.stages["calibrate"]
        assert isinstance(stage, Calibrate)
        calibration = fit_calibration(outputs, stage.sensitivity, stage.confident_accuracy)
        return Outcome(record, weights, calibration, list(counts))
