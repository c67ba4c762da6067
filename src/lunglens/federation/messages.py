"""All that the server may ask of a site, and the forms of the answers."""

from typing import Literal

import msgspec
import numpy as np

from lunglens.evaluation.metrics import Figures, Intervals
from lunglens.federation.counts import Counts
from lunglens.model.calibration import Calibration
from lunglens.model.folder import ModelSpec

REQUEST, ANSWER = "request", "answer"  # keys in Flower's records
NOTHING = np.zeros(0, np.float32)  # the vector of a request that needs none

Step = Literal[
    "describe",
    "sizes",
    "moments",
    "importances",
    "train",
    "validate",
    "calibrate",
    "test",
    "finish",
]

# The steps whose answers are only ever averaged, and the largest value that each may hold.
LIMITS: dict[Step, float] = {
    "sizes": 2.0**14,
    "moments": 2.0**12,
    "importances": 1.0,
    "train": 64.0,
}


class Design(msgspec.Struct, frozen=True, kw_only=True):
    """What the server settles once it knows the sites."""

    films: int
    """In an epoch: the sites' mean, so that all take as many steps."""
    maps_opacity: bool = False
    chosen: tuple[int, ...] = ()
    """EDLNet's selected features, with their `centre` and `spread`."""
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """It travels with one vector, which for most steps is the network's weights."""

    step: Step
    design: Design | None = None
    round: int = 0
    calibration: Calibration | None = None
    spec: ModelSpec | None = None


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """What a site tells of itself."""

    train: dict[str, int]
    """Real films by class."""
    val: dict[str, int]
    has_boxes: bool
    ages: tuple[float, float] | None

    @property
    def films(self) -> int:
        return sum(self.train.values())


class Tested(msgspec.Struct, frozen=True):
    """A site's test split under the final model. Only the site can resample its patients."""

    counts: Counts
    figures: Figures
    intervals: Intervals
