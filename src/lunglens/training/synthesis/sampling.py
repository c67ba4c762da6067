"""Drawing synthetic films, and dropping those that copy a patient or are no chest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from lunglens.arrays import Pixels
from lunglens.images.views import View
from lunglens.model.anatomy import find_anatomy
from lunglens.parallel import stream_map
from lunglens.training.run import Run
from lunglens.training.synthesis.gan import Gan

ROUND = 1024  # images in memory at once
MOST_TRIES = 4  # for each image wanted


def shortfall(run: Run) -> Counter[str]:
    """Count the training films that each class has fewer than the largest."""
    counts = Counter(film.sample.label for film in run.split("train"))
    return Counter(dict.fromkeys(counts, max(counts.values()))) - counts


@dataclass
class Harvest:
    """Gathers synthetic films, and keeps count."""

    run: Run
    gan: Gan[Any]
    kept: Counter[str] = field(default_factory=Counter)
    drawn: int = 0
    copies: int = 0
    unsuitable: int = 0
    nearest_film: float = 0.0
    """The highest correlation of a kept image with a training film."""

    def gather(self, wanted: Mapping[str, int]) -> Iterator[tuple[str, Pixels]]:
        """Give each class its number of images, or fewer if too many are dropped."""
        run, limit = self.run, MOST_TRIES * sum(wanted.values())
        while (labels := list((Counter(wanted) - self.kept).elements())) and self.drawn < limit:
            labels = labels[:: -(-len(labels) // ROUND)]
            request = list(map(run.classes.index, labels)), run.seed + 2 + self.drawn
            images = self.gan.sample(*request)
            is_copy, likeness = self.gan.copies(images, *request)
            is_kept = ~is_copy & list(stream_map(self._is_chest, images))
            self.drawn += len(images)
            self.copies += int(is_copy.sum())
            self.unsuitable += int((~is_copy & ~is_kept).sum())
            drawn = zip(labels, images, likeness.tolist(), strict=True)
            for label, pixels, whole in compress(drawn, is_kept):
                self.kept[label] += 1
                self.nearest_film = max(self.nearest_film, whole)
                yield label, pixels

    def _is_chest(self, pixels: Pixels) -> bool:
        return not find_anatomy(self.run.preprocessor.anatomy, View(pixels)).refusal

    def __str__(self) -> str:
        kept = ", ".join(f"{count} {label}" for label, count in self.kept.items()) or "none"
        return (
            f"Synthetic films: {kept}. Of {self.drawn} drawn, {self.copies} were dropped as too "
            f"like a training film, and {self.unsuitable} as no frontal chest"
        )
