"""Differential privacy for each training patient: noisy gradient descent on the last layer.

Noise enough to hide a patient would drown a backbone's millions of weights, so those stay fixed.
"""

import math
from pathlib import Path

import msgspec
import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr
from torch import Tensor, nn

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.federation.learners.learner import Learner, Showing
from lunglens.federation.messages import LIMITS
from lunglens.federation.plan import Plan
from lunglens.federation.weights import Weights
from lunglens.files import replacing
from lunglens.training.search.learners import standardizer

DELTA = 1e-6
CLIP = 0.5  # the greatest length of a patient's gradient, where features have a length of about 1
RATE = 12.0
MOST_NOISE = 0.15  # in one step of one standardised weight; the rate is lowered to keep it so
BIAS_INPUT = 0.25  # a constant 1 would use up a gradient's length


def noise_multiplier(epsilon: float, releases: int) -> float:
    """Give the noise, in sensitivities, at which that many releases together spend `epsilon`.

    Gaussian releases compose to one Gaussian release, whose delta is known exactly (Balle and
    Wang 2018, theorem 8).
    """

    def excess(mu: float) -> float:
        far = math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))
        return float(ndtr(mu / 2 - epsilon / mu) - far - DELTA)

    return math.sqrt(releases) / float(brentq(excess, 1e-9, 100))


def guarantee(plan: Plan) -> str | None:
    if not plan.epsilon:
        return None
    return (
        f"Differential privacy: epsilon {plan.epsilon:g} at delta {DELTA:g}, over all "
        f"{plan.rounds} rounds. It protects what any one patient's training films show, from the "
        "server, the other sites and whoever holds the model. It does not cover the number of "
        "films in each class, validation and test films, or what the starting model had learnt."
    )


class _Release(msgspec.Struct):
    count: int
    round: int
    update: list[float]


class PrivateTraining:
    """Each site adds all of the noise itself, so it need trust no one else to."""

    def __init__(self, plan: Plan, learner: Learner, weights: Weights, ledger: Path) -> None:
        assert plan.epsilon
        self.plan, self.learner, self.weights, self.ledger = plan, learner, weights, ledger
        self.layer = [m for m in weights.network.modules() if isinstance(m, nn.Linear)][-1]
        # Other films in a patient's place could turn that patient's gradient right round.
        self.deviation = 2 * CLIP * noise_multiplier(plan.epsilon, plan.rounds)
        self.features: tuple[Floats, Floats] | None = None

    def update(self, start: Floats, number: int, mu: float) -> Floats:
        """The account is on disk, so that neither a restart nor the server can reset it."""
        last = _Release(0, 0, [])
        if self.ledger.exists():
            last = msgspec.json.decode(self.ledger.read_bytes(), type=_Release)
        if last.round != number:  # a round that is tried again gets the same answer, for free
            if last.count >= self.plan.rounds:
                raise LunglensError("this site's privacy budget is spent")
            self.weights.write(start)
            last = _Release(last.count + 1, number, self._step().tolist())
            with replacing(self.ledger) as scratch:
                scratch.write_bytes(msgspec.json.encode(last))
        return np.array(last.update, np.float32)

    def _step(self) -> Floats:
        self.features = self.features or (self._features("train"), self._features("val"))
        rows, validation = self.features
        # Standardised features need far fewer steps, and these cost no training patient anything.
        centre, spread = standardizer(validation)
        spread = spread * math.sqrt(len(spread))
        gradient = self._clipped_sum(rows, (rows - centre) / spread)
        gradient += np.random.default_rng().normal(0, self.deviation, gradient.shape)
        step = -min(RATE / len(rows), MOST_NOISE / self.deviation) * gradient
        slopes = step[:, :-1] / spread
        update = np.append(slopes, BIAS_INPUT * step[:, -1] - slopes @ centre).astype(np.float32)
        update[~np.isfinite(update)] = 0  # the ledger could not hold it
        return np.asarray(update / max(2 * np.abs(update).max() / LIMITS["train"], 1))

    def _clipped_sum(self, rows: Floats, standard: Floats) -> Floats:
        """Give (classes, features + 1), with each class weighing the same."""
        films = self.learner.films("train")
        labels = self.learner.run.labels(films)
        weight, bias = (values.detach().cpu() for values in self.layer.parameters())
        logits = nn.functional.linear(torch.tensor(rows), weight, bias).requires_grad_()
        self.learner.losses(logits, torch.tensor(labels)).sum().backward()
        assert logits.grad is not None
        errors, counts = logits.grad.numpy(), np.bincount(labels)
        inputs = np.pad(standard, ((0, 0), (0, 1)), constant_values=BIAS_INPUT)
        patients, patient = np.unique([film.family for film in films], return_inverse=True)
        gradients = np.zeros((len(patients), errors.shape[1], inputs.shape[1]))
        balanced = errors * (counts[counts > 0].min() / counts[labels])[:, None]
        np.add.at(gradients, patient, balanced[:, :, None] * inputs[:, None])
        # Weights can be built to overflow on one patient, whom a failed round would give away.
        gradients[~np.isfinite(gradients).all((1, 2))] = 0
        lengths = np.linalg.norm(gradients, axis=(1, 2), keepdims=True)
        return np.asarray((gradients / np.maximum(lengths / CLIP, 1)).sum(0))

    @torch.no_grad()
    def _features(self, showing: Showing) -> Floats:
        """Give what the last layer is given for each film."""
        found: list[Tensor] = []

        def keep(layer: nn.Module, inputs: tuple[Tensor]) -> None:
            found.append(inputs[0].reshape(*inputs[0].shape[:2], -1).mean(2).cpu())

        with self.layer.register_forward_pre_hook(keep):
            for batch in self.learner.inputs(showing, self.layer.weight.device):
                self.learner.logits(self.weights.network.eval(), batch)
        return torch.cat(found).numpy()
