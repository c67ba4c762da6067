"""A model's two graphs: image to feature maps, and feature maps to logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lunglens.arrays import Array, Flags, Floats
from lunglens.images.views import resize_map
from lunglens.model import folder as files
from lunglens.model.calibration import log_odds, softmax
from lunglens.model.runtime import Graph

STEP = 0.01  # of a map's mean size, for the finite differences
CHUNK = 64  # changed copies of the features that the head runs on at once

Maps = dict[str, Floats]  # name to (batch, channels, rows, columns)


@dataclass
class Network:
    """The head's inputs name the feature maps, one for each branch."""

    features_graph: Callable[[Mapping[str, Array]], Maps]
    head_graph: Graph
    kind: files.HeadKind
    gradient: Graph | None = None
    attention: Graph | None = None
    digests: tuple[str, ...] = ()
    _constant_weights: dict[bytes, dict[str, Floats]] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path, kind: files.HeadKind) -> "Network":
        features, head = (files.read_graph(folder, name) for name in (files.FEATURES, files.HEAD))
        gradient, attention = (
            files.read_graph(folder, name) if (folder / name).exists() else None
            for name in (files.GRADIENT, files.ATTENTION)
        )
        return cls(features, head, kind, gradient, attention, (features.digest, head.digest))

    @property
    def branches(self) -> list[str]:
        return self.head_graph.inputs

    def features(self, images: Floats) -> Maps:
        """Give each branch's feature maps, and `opacity` where the model learnt from boxes."""
        return self.features_graph({"image": images})

    def head(self, maps: Maps) -> Floats:
        return self.head_graph(maps)["logits"]

    def logits(self, images: Floats) -> Floats:
        return self.head(self.features(images))

    def channel_weights(self, maps: Maps, classes: Flags) -> dict[str, Floats]:
        """Say how far one unit more of each channel's mean raises the log-odds of `classes`.

        That is Grad-CAM's weight, summed over positions, and it needs only the head. A head with
        no gradient has each channel switched off instead (Desai and Ramaswamy 2020).
        """
        if (known := self._constant_weights.get(classes.tobytes())) is not None:
            return known
        if self.gradient:
            logits = self.head(maps)[0]
            # The log-odds move with each logit by its share of its own side.
            shares = np.zeros(len(classes))
            shares[classes], shares[~classes] = softmax(logits[classes]), -softmax(logits[~classes])
            slopes = self.gradient(maps).values()
            return {name: shares @ rows for name, rows in zip(self.branches, slopes, strict=True)}
        if self.head_graph.takes_any_size:  # it pools first, so one cell a channel will do
            maps = {name: maps[name].mean((2, 3), keepdims=True) for name in self.branches}
        weigh = self._ablation if self.kind == "stepped" else self._differences
        weights = {branch: weigh(maps, branch, classes) for branch in self.branches}
        if self.kind == "linear" and len(classes) == 2:
            self._constant_weights[classes.tobytes()] = weights
        return weights

    def _differences(self, maps: Maps, branch: str, classes: Flags) -> Floats:
        step = 1.0 if self.kind == "linear" and len(classes) == 2 else STEP
        step *= float(np.abs(maps[branch]).mean()) or 1.0
        raised = self._change_each(maps, branch, classes, lambda channels: channels + step)
        lowered = self._change_each(maps, branch, classes, lambda channels: channels - step)
        return (raised - lowered) / (2 * step)

    def _ablation(self, maps: Maps, branch: str, classes: Flags) -> Floats:
        without = self._change_each(maps, branch, classes, np.zeros_like)
        sizes = np.abs(maps[branch][0]).mean((1, 2))
        return np.asarray((log_odds(self.head(maps), classes) - without) / np.maximum(sizes, 1e-6))

    def _change_each(
        self, maps: Maps, branch: str, classes: Flags, change: Callable[[Floats], Floats]
    ) -> Floats:
        """Give the log-odds with each channel of one film's branch changed in turn."""
        whole = maps[branch][0]
        batch = {name: maps[name].repeat(CHUNK, axis=0) for name in self.branches}
        scores = []
        for first in range(0, len(whole), CHUNK):
            channels = np.arange(first, min(first + CHUNK, len(whole)))
            batch[branch][channels - first, channels] = change(whole[channels])
            scores.append(log_odds(self.head(batch), classes)[: len(channels)])
            batch[branch][channels - first, channels] = whole[channels]
        return np.concatenate(scores)


def combine(maps: Maps, weights: dict[str, Floats], size: int) -> Floats:
    """Sum one film's weighted channels over all branches, and keep what speaks for the class."""
    layers = [np.tensordot(weights[branch], maps[branch][0], 1) for branch in weights]
    finest = max(layer.shape[::-1] for layer in layers)
    total = np.sum([resize_map(layer, finest) for layer in layers], axis=0)
    return scale_to_peak(resize_map(np.maximum(total, 0), (size, size)))


def scale_to_peak(heat: Floats) -> Floats:
    return np.asarray(heat / (heat.max() or 1), np.float32)
