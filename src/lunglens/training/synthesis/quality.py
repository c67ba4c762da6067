"""How near synthetic films are to real ones, by KID."""

from collections.abc import Iterable

import numpy as np

from lunglens.arrays import Floats, Pixels
from lunglens.images.geometry import WHOLE
from lunglens.images.views import View, standardize
from lunglens.model.model import load_model
from lunglens.parallel import stream_map
from lunglens.training.films import Film, some_of
from lunglens.training.run import Run

JUDGED = 300  # films on each side


def kid(first: Floats, second: Floats) -> float:
    """Binkowski et al. 2018: the unbiased squared MMD of two feature sets, by a cubic kernel."""

    def mean_kernel(a: Floats, b: Floats) -> float:
        kernel = (a.astype(np.float64) @ b.T / a.shape[1] + 1) ** 3
        if a is b:
            return float((kernel.sum() - kernel.trace()) / max(len(a) * (len(a) - 1), 1))
        return float(kernel.mean())

    return mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)


class Yardstick:
    """Measures KID from the validation films at one size, in the shipped model's features."""

    def __init__(self, run: Run, size: int) -> None:
        self.run, self.size, self.model = run, size, load_model()
        films = some_of(run.real("val"), JUDGED)
        self.labels = run.labels(films).tolist()
        features = self._features(self._pixels(films))
        self.centre, self.spread = features.mean(0), float(features.std(0).mean()) or 1.0
        self.real = (features - self.centre) / self.spread

    def distance(self, images: Iterable[Pixels]) -> float:
        return kid(self.real, (self._features(images) - self.centre) / self.spread)

    def floor(self) -> float:
        """Give the distance of real training films: what a perfect generator would reach."""
        return self.distance(self._pixels(some_of(self.run.real("train"), JUDGED)))

    def _pixels(self, films: list[Film]) -> Iterable[Pixels]:
        return (film.view(self.run.cache).cut(WHOLE, self.size).pixels for film in films)

    def _features(self, images: Iterable[Pixels]) -> Floats:
        def pooled(pixels: Pixels) -> Floats:
            image = View(pixels).cut(WHOLE, self.model.spec.preprocessing.input_size).pixels
            maps = self.model.network.features(standardize(image)[None])
            return np.asarray(maps["features"][0].mean((1, 2)))

        return np.stack(list(stream_map(pooled, images)))
