"""Choosing a method, and placing its map on the film."""

from dataclasses import dataclass

import numpy as np

from lunglens.arrays import Flags, Floats, Integers
from lunglens.errors import LunglensError
from lunglens.explain.attention import Attention
from lunglens.explain.class_maps import grad_cam, grad_cam_plus_plus, score_cam
from lunglens.explain.lime import lime
from lunglens.explain.probe import Probe
from lunglens.images.geometry import Box
from lunglens.images.views import place
from lunglens.model.examination import Examination
from lunglens.model.model import Model

METHODS = ("gradcam", "gradcam++", "scorecam", "lime")
SAMPLES = 512
MOST_SAMPLES = 100_000
TOP_PATCHES = 5


@dataclass(frozen=True, slots=True)
class Explanation:
    method: str
    """What was really computed: `ablation` where a gradient was asked of a head with none."""
    heat: Floats
    """From 0 to 1, over the crop that the network saw."""
    frame: Box
    """Where that crop lies on the film."""
    patches: Integers | None = None
    """LIME's segments, or a transformer's patches."""
    attention: Attention | None = None

    def on_film(self, size: tuple[int, int]) -> Floats:
        """Give the map on a film of `size` (width, height); 0 where the network did not look."""
        return place(self.heat, self.frame, size, smooth=self.method != "lime")

    def top_patches(self) -> Flags:
        """Give LIME's mask: the few patches that speak most for the class."""
        weakest: float = np.unique(self.heat)[-TOP_PATCHES:][0]
        return (self.heat >= weakest) & (self.heat > 0)


def explain(
    model: Model,
    examination: Examination,
    method: str = "gradcam",
    target: str | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Explanation:
    """Map what speaks for the class `target`; by default, for the label that was given.

    >>> reading = model.read("film.dcm")
    >>> explain(model, reading.examination, "lime").heat.shape
    (128, 128)
    """
    check_request(model, method, target, samples)
    classes = np.array(model.spec.classes) == (target or model.label(examination))
    return run_method(Probe(model.network, examination, classes), method, samples, seed)


def methods_of(model: Model) -> tuple[str, ...]:
    """Every model has the four `METHODS`; a transformer has its attention too."""
    return (*METHODS, "attention") if model.network.attention else METHODS


def check_request(model: Model, method: str, target: str | None, samples: int) -> None:
    if method not in (offered := methods_of(model)):
        raise LunglensError(f"this model has no method {method!r}; use one of {', '.join(offered)}")
    if method == "attention" and target is not None:
        raise LunglensError("attention is the same for every class, so it takes no target")
    if target is not None and target not in model.spec.classes:
        raise LunglensError(f"{target!r} is none of the classes {', '.join(model.spec.classes)}")
    if not 2 <= samples <= MOST_SAMPLES:
        raise LunglensError(f"the number of samples must lie between 2 and {MOST_SAMPLES:,}")


def run_method(probe: Probe, method: str, samples: int = SAMPLES, seed: int = 0) -> Explanation:
    frame = probe.examination.crop.frame
    if method == "lime":
        heat, patches = lime(probe, samples, seed)
        return Explanation(method, heat, frame, patches)
    if method == "attention":
        attention = Attention.of(probe)
        size = len(probe.image)
        return Explanation(method, attention.heat(size), frame, attention.patches(size), attention)
    if method == "scorecam":
        return Explanation(method, score_cam(probe, samples), frame)
    if probe.network.kind == "stepped":
        return Explanation("ablation", grad_cam(probe), frame)
    weigh = grad_cam if method == "gradcam" else grad_cam_plus_plus
    return Explanation(method, weigh(probe), frame)
