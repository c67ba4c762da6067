"""A transformer's attention, rolled out through its blocks (Abnar and Zuidema 2020)."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lunglens.arrays import Floats, Integers
from lunglens.explain.probe import Probe
from lunglens.images.views import resize_map
from lunglens.model.network import scale_to_peak


@dataclass(frozen=True, slots=True)
class Attention:
    matrices: Floats
    """(blocks, heads, patches, patches): how much each row's patch takes from each column's."""
    positions: Floats
    """(rows, columns, rows, columns): the likeness of each two patches' position embeddings."""

    @classmethod
    def of(cls, probe: Probe) -> "Attention":
        assert probe.network.attention
        found = probe.network.attention(probe.examination.maps)
        side = math.isqrt(len(found["positions"]))
        return cls(found["attention"][0], found["positions"].reshape((side,) * 4))

    def heat(self, size: int) -> Floats:
        """Map each patch's share in the pooled output, from the least to the most."""
        itself = np.eye(self.matrices.shape[2])  # the residual connection
        steps = [(heads.mean(0) + itself) / 2 for heads in self.matrices[::-1]]
        shares = reduce(np.matmul, steps).mean(0).reshape(self.positions.shape[:2])
        return scale_to_peak(resize_map(shares - shares.min(), (size, size)))

    def patches(self, size: int) -> Integers:
        side = len(self.positions)
        cells = np.arange(size) * side // size
        return np.asarray(cells[:, None] * side + cells)
