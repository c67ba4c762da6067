"""Running the anatomy graph: is this a frontal chest, and where are its lungs?"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from lunglens.arrays import Flags, Floats
from lunglens.images.geometry import WHOLE, Box
from lunglens.images.views import View, resize_map, standardize
from lunglens.model.patches import keep_two_lungs
from lunglens.model.runtime import Graph

INPUT_SIDE = 96
LEAST_LUNGS = 0.03  # share of the view; with less, no lungs were found
LEAST_BALANCE = 0.25  # the smaller lung's area over the larger's, in a believable mask
MOST_BRIDGE = 0.75  # share of their height over which the two may touch
EXTENT = (0.003, 0.997)  # the quantiles of the mask that count as its edges


class Kind(IntEnum):
    """What the anatomy network tells apart, in the order of its outputs."""

    FRONTAL = 0
    PHOTOGRAPHED = 1
    TURNED = 2
    INVERTED = 3
    OTHER = 4


REFUSALS = {
    Kind.TURNED: "the image looks like a chest film on its side or upside down; turn it upright",
    Kind.INVERTED: "the image looks like an inverted chest film; export it with the bones bright",
    Kind.OTHER: "the image does not look like a frontal chest X-ray",
}


@dataclass(frozen=True)
class Lungs:
    """A lung mask over a view."""

    logits: Floats
    """Positive inside the lungs."""

    def mask(self, size: tuple[int, int], box: Box = WHOLE) -> Flags:
        """Give the mask over a part of the view, at `size` (width, height)."""
        return resize_map(self.logits, size, box) > 0

    @cached_property
    def box(self) -> Box:
        """Bound both lungs. The edges move smoothly with the pixels, so copies crop alike."""
        weights = np.clip(self.logits / 2 + 0.5, 0, 1)
        if weights.mean() < LEAST_LUNGS:
            return WHOLE
        (left, right), (top, bottom) = _extent(weights.sum(0)), _extent(weights.sum(1))
        return Box(left, top, right, bottom)

    @cached_property
    def midline(self) -> float:
        """Find the gap between the lungs, as a fraction of the view's width."""
        side, box = len(self.logits), self.box
        first, last = (int(side * box.point(x, 0)[0]) for x in (0.3, 0.7))
        heights = (self.logits[:, first : last + 1] > 0).sum(0)
        return float(first + np.flatnonzero(heights == heights.min()).mean() + 0.5) / side

    def is_plausible(self) -> bool:
        """Tell whether the mask shows two lungs of comparable size."""
        inside, middle = self.logits > 0, max(round(self.midline * len(self.logits)), 1)
        smaller, larger = sorted((inside[:, :middle].sum(), inside[:, middle:].sum()))
        heights = inside.sum(0)
        are_apart = heights[middle - 1 : middle + 1].min() < MOST_BRIDGE * heights.max()
        return bool(are_apart and smaller > LEAST_BALANCE * larger)


def _extent(profile: Floats) -> Floats:
    running = np.concatenate(([0], profile.cumsum() / profile.sum()))
    return np.interp(EXTENT, running, np.arange(len(running)) / len(profile))


@dataclass(frozen=True, slots=True)
class Anatomy:
    kind: Kind
    lungs: Lungs

    @classmethod
    def found(cls, kind: Kind, logits: Floats) -> "Anatomy":
        """An image in which no lungs were found is no chest, whatever it looked like."""
        is_empty = kind not in REFUSALS and (logits > 0).mean() < LEAST_LUNGS
        return cls(Kind.OTHER if is_empty else kind, Lungs(logits))

    @property
    def refusal(self) -> str | None:
        return REFUSALS.get(self.kind)


def anatomy_input(view: View) -> Floats:
    return standardize(view.cut(WHOLE, INPUT_SIDE).pixels)


def find_anatomy(graph: Graph, view: View) -> Anatomy:
    """Judge a view. The graph holds its own limits, so every model folder judges alike."""
    outputs = graph({"image": anatomy_input(view)[None]})
    return Anatomy.found(Kind(outputs["kind"][0]), keep_two_lungs(outputs["lungs"][0, 0]))
