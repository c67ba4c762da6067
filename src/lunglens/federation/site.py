"""A site: its films, and its answer to each request. It knows nothing of how they travel."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.evaluation.metrics import Decisions, measure
from lunglens.federation.counts import Counts, count_decisions, count_logits
from lunglens.federation.learners.learner import Learner, Showing
from lunglens.federation.local import LocalTraining
from lunglens.federation.messages import LIMITS, Description, Design, Request, Tested
from lunglens.federation.plan import Plan
from lunglens.federation.privacy import PrivateTraining
from lunglens.federation.weights import Weights
from lunglens.model.calibration import Calibration
from lunglens.training.loop import autocast

Ages = tuple[float, float] | None


class Site:
    def __init__(self, plan: Plan, learner: Learner, ages: Ages, ledger: Path) -> None:
        """`ledger` is the file that counts what differential privacy has spent."""
        self.plan, self.learner, self.ledger = plan, learner, ledger
        train, val = (Counter(f.sample.label for f in learner.films(s)) for s in ("train", "val"))
        self.description = Description(
            train={name: train[name] for name in plan.classes},
            val={name: val[name] for name in plan.classes},
            # Under differential privacy no opacity map is trained, and no noise would cover this.
            has_boxes=not plan.epsilon and any(film.boxes for film in learner.films("train")),
            ages=ages,
        )
        self.finished: tuple[Request, Floats] | None = None
        """The server's last word: the model."""
        self._device = PartialState().device
        self._built: tuple[Design, Weights] | None = None
        self._training: LocalTraining | PrivateTraining | None = None

    def answer(self, request: Request, vector: Floats) -> Description | Counts | Tested | None:
        """Give an answer that the server reads as it is."""
        match request:
            case Request(step="describe"):
                return self.description
            case Request(step="validate" | "calibrate", design=Design() as design):
                return self._count(
                    design, vector, "val" if request.step == "validate" else "varied"
                )
            case Request(step="test", design=Design() as design, calibration=Calibration() as fit):
                if not self.learner.tests:
                    return None
                decisions = self.decide(design, vector, fit)
                return Tested(count_decisions(decisions), *measure(decisions))
            case Request(step="finish"):
                self.finished = request, vector
                return None
        raise LunglensError(f"a site gives no open answer to the step {request.step!r}")

    def contribute(self, request: Request, vector: Floats, mu: float) -> Floats:
        """Give this site's part of a mean. Once masked, nobody could tell that it was bad."""
        if request.step not in LIMITS:
            raise LunglensError(f"the step {request.step!r} is not averaged")
        if request.design:
            part = self._trainer(request.design).update(vector, request.round, mu)
        else:
            # With differential privacy, only noised updates may depend on the training films.
            showing: Showing = "val" if self.plan.epsilon else "train"
            part = self.learner.statistic(request.step, vector, showing)
        if not np.abs(part).max() <= LIMITS[request.step]:
            self._training = None  # its optimiser has the same fault
            raise LunglensError("its update is not finite or far too large; is the rate too high?")
        return part

    def decide(self, design: Design, vector: Floats, calibration: Calibration) -> Decisions:
        """Score the test split."""
        run, films = self.learner.run, self.learner.tests
        chances = calibration.probabilities(self._logits(design, vector, "test"))
        labels, positive = run.labels(films), run.is_positive
        called = np.array([calibration.choose(chance, positive) for chance in chances])
        return Decisions(
            truth=positive[labels],
            called=positive[called],
            chance=chances[:, positive].sum(1).clip(max=1),
            right=called == labels,
            family=np.array([film.family for film in films]),
        )

    def _count(self, design: Design, vector: Floats, showing: Showing) -> Counts:
        logits, films = self._logits(design, vector, showing), self.learner.films(showing)
        each, sources = len(logits) // len(films), np.array([film.source for film in films])
        return count_logits(
            logits, self.learner.run.labels(films).repeat(each), sources.repeat(each)
        )

    @torch.no_grad()
    def _logits(self, design: Design, vector: Floats, showing: Showing) -> Floats:
        weights, learner = self._weights(design), self.learner
        weights.write(vector)
        network, batches = weights.network.eval(), learner.inputs(showing, self._device)
        # The final figures are in the precision in which the model will run.
        with autocast(self._device, learner.schedule.precision if showing == "val" else "fp32"):
            logits = torch.cat([learner.logits(network, batch) for batch in batches])
        return logits.float().cpu().numpy()

    def _weights(self, design: Design) -> Weights:
        if not self._built or self._built[0] != design:
            network = self.learner.network(design).to(self._device)
            self._built = design, Weights(network.to(memory_format=torch.channels_last))
            self._training = None
        return self._built[1]

    def _trainer(self, design: Design) -> LocalTraining | PrivateTraining:
        weights = self._weights(design)
        if not self._training and self.plan.epsilon:
            self._training = PrivateTraining(self.plan, self.learner, weights, self.ledger)
        self._training = self._training or LocalTraining(self.plan, self.learner, design, weights)
        return self._training
