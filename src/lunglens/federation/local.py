"""A site's part of a round: one stretch of a single schedule, on the loop that `train` uses."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from lunglens.arrays import Array, Floats
from lunglens.federation.learners.learner import Learner
from lunglens.federation.messages import Design
from lunglens.federation.plan import Plan
from lunglens.federation.weights import Weights
from lunglens.training.loop import Batch, Position, by_epoch

MOST_HASTE = 3  # times the recipe's learning rate


class LocalTraining:
    """The learner's task, with a round in place of each epoch. The optimiser stays at the site."""

    def __init__(self, plan: Plan, learner: Learner, design: Design, weights: Weights) -> None:
        self.plan, self.task, self.weights = plan, learner.task(), weights
        size = learner.schedule.batch_size
        self.length = size * max(round(design.films * plan.epochs / plan.rounds / size), 1)
        self.epoch_length = len(self.task.draws(0))
        self.mu = 0.0
        self.anchors: list[Tensor] = []
        torch.manual_seed(learner.run.seed)
        # Sites step side by side, so the model takes fewer steps, each from more films.
        rate = learner.schedule.learning_rate * min(len(plan.sites), MOST_HASTE)
        schedule = msgspec.structs.replace(learner.schedule, epochs=plan.rounds, learning_rate=rate)
        self._train = by_epoch(weights.network, self, schedule)

    def update(self, start: Floats, number: int, mu: float) -> Floats:
        """Train round `number`, counted from 1."""
        self.weights.write(start)
        self.mu = mu
        self.anchors = [values.detach().clone() for values in self.weights.trainable] if mu else []
        self._train(number - 1)
        return self.weights.update(start)

    def draws(self, epoch: int) -> Sequence[Any]:
        first, skipped = divmod(epoch * self.length, self.epoch_length)
        last = first + (skipped + self.length - 1) // self.epoch_length
        draws = chain.from_iterable(map(self.task.draws, range(first, last + 1)))
        return list(draws)[skipped : skipped + self.length]

    def example(self, draw: Any) -> dict[str, Array]:
        return self.task.example(draw)

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        # Each site's batches are normalised by that site's own statistics, and the shared model
        # by everyone's. Later rounds use those, to close the gap (FixBN: Zhong et al. 2023).
        if position.epoch > self.plan.live_norms * self.plan.rounds:
            for layer in self.weights.norms:
                layer.training = False
        loss = self.task.loss(network, batch, position)
        if not self.mu:
            return loss
        pairs = zip(self.weights.trainable, self.anchors, strict=True)
        return loss + self.mu / 2 * sum((now - anchor).square().sum() for now, anchor in pairs)
