"""What the generators share: each is a training task, and then a source of films."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic

import numpy as np
import torch
from torch import Tensor, nn

from lunglens.arrays import Array, Flags, Floats, Pixels
from lunglens.images.geometry import WHOLE
from lunglens.training.films import Film
from lunglens.training.loop import Batch, Draw, Position
from lunglens.training.run import Run

AVERAGE_OVER = 0.05  # share of the steps so far over which a generator's weights are averaged


class Gan(ABC, Generic[Draw]):
    """It sees real training films only, and each class equally often."""

    network: nn.Module
    """Its forward pass gives both players' losses as one sum; each moves only its own weights."""
    average: nn.Module
    """The part that is sampled, and kept."""
    side: int
    """Of the films that it makes."""
    judge: Callable[[], float]

    def __init__(self, run: Run, size: int) -> None:
        self.run, self.size, self.films = run, size, run.real("train")

    @abstractmethod
    def draws(self, epoch: int) -> Sequence[Draw]: ...

    @abstractmethod
    def example(self, draw: Draw) -> dict[str, Array]: ...

    @abstractmethod
    def sample(self, labels: Sequence[int], seed: int) -> Pixels:
        """Make a film of each of these classes."""

    @abstractmethod
    def sheet(self) -> Pixels:
        """Make one picture of samples, to judge by eye."""

    @abstractmethod
    def copies(self, images: Pixels, labels: Sequence[int], seed: int) -> tuple[Flags, Floats]:
        """Mark the samples that only copy a training film; also give their likeness to one."""

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        loss: Tensor = network(**batch, step=position.step)
        return loss

    def validation_loss(self, network: nn.Module, device: torch.device) -> float:
        return self.judge()

    def image(self, film: Film) -> Floats:
        pixels = film.view(self.run.cache).cut(WHOLE, self.size).pixels
        return np.asarray(pixels[None] / np.float32(127.5) - 1)


@torch.no_grad()
def update_average(average: nn.Module, generator: nn.Module, step: int) -> None:
    for mean, now in zip(average.parameters(), generator.parameters(), strict=True):
        mean.lerp_(now, 1 / (1 + AVERAGE_OVER * step))


def held(network: nn.Module, *inputs: Tensor) -> Tensor:
    """Run a discriminator so that a loss on its answer leaves its own weights alone."""
    weights = {name: values.detach() for name, values in network.named_parameters()}
    answer: Tensor = torch.func.functional_call(network, weights, inputs)
    return answer


def tile(images: Pixels, columns: int) -> Pixels:
    return np.block([list(row) for row in images.reshape(-1, columns, *images.shape[1:])])
