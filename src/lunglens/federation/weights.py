"""A network's changing part as one vector: BatchNorm's means, its variances, trainable weights.

Frozen weights stay where they are. So do BatchNorm's counters, which a mean would turn to floats.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lunglens.arrays import Floats

LEAST_VARIANCE = 1e-5  # BatchNorm's own epsilon
# How far one round can move a channel's statistics, in its present deviations and variances.
# Both together stay within what secure aggregation can carry; a later round makes up the rest.
MOST_SHIFT, MOST_GROWTH = 4.0, 47.0


class Weights:
    """Reads and writes one network's vector, and turns it into updates and back."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.norms: list[Any] = [
            layer
            for layer in network.modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.track_running_stats
        ]
        channels = sum(layer.num_features for layer in self.norms)
        self._means, self._variances = slice(channels), slice(channels, 2 * channels)

    @property
    def trainable(self) -> list[Tensor]:
        return [values for values in self.network.parameters() if values.requires_grad]

    def read(self) -> Floats:
        return torch.cat([part.detach().reshape(-1) for part in self._parts()]).cpu().numpy()

    @torch.no_grad()
    def write(self, vector: Floats) -> None:
        parts = self._parts()
        pieces = torch.tensor(vector, device=parts[0].device).split([p.numel() for p in parts])
        for part, piece in zip(parts, pieces, strict=True):
            part.copy_(piece.view(part.shape))

    def update(self, start: Floats) -> Floats:
        """Give the way from `start` to the network's present state, in terms that average right.

        The mean of the sites' variances lacks the spread between the sites' means, so a variance
        travels as a second moment.
        """
        change, variance = self.read() - start, start[self._variances] + LEAST_VARIANCE
        shift = (change[self._means] / np.sqrt(variance)).clip(-MOST_SHIFT, MOST_SHIFT)
        growth = (change[self._variances] / variance).clip(max=MOST_GROWTH)
        change[self._means], change[self._variances] = shift, growth + shift**2
        return change

    def advanced(self, start: Floats, update: Floats) -> Floats:
        """Apply a mean of updates. A short one is of the last layer alone."""
        change = np.pad(update.astype(np.float32), (len(start) - len(update), 0))
        variance = start[self._variances] + LEAST_VARIANCE
        change[self._variances] = variance * (change[self._variances] - change[self._means] ** 2)
        change[self._means] *= np.sqrt(variance)
        moved: Floats = start + change
        moved[self._variances] = moved[self._variances].clip(min=0)
        return moved

    @torch.no_grad()
    def as_stored(self, vector: Floats) -> Floats:
        """Round as a model folder does, so that what is calibrated is what will run."""
        self.write(vector)
        for part in self._parts():
            if part.ndim > 1:
                part.copy_(part.half())
        return self.read()

    def _parts(self) -> list[Tensor]:
        means = [layer.running_mean for layer in self.norms]
        return [*means, *(layer.running_var for layer in self.norms), *self.trainable]
