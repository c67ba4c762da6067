"""The state that a recipe's stages work on, and what a stage is."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from torch import nn

from lunglens.arrays import Flags, Integers
from lunglens.datasets.dataset import Split
from lunglens.errors import LunglensError
from lunglens.images.views import View
from lunglens.model.anatomy import Lungs
from lunglens.model.preprocessing import Preprocessor
from lunglens.training.cache import Arrays, Cache, key_of
from lunglens.training.films import Film
from lunglens.training.teamwork import from_first, in_all
from lunglens.training.variations import VARIATIONS

if TYPE_CHECKING:
    from lunglens.training.kept import Kept

log = logging.getLogger(__name__)


@dataclass
class Run:
    """One training of one recipe."""

    films: list[Film]
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    preprocessor: Preprocessor
    """As the stages so far have set it up."""
    cache: Cache
    seed: int
    folder: Path
    """The model folder that is being written."""
    scratch: Path
    """For checkpoints; removed when the run ends."""
    base: Path | None = None
    """The model folder that is being fine-tuned."""
    variations: int = len(VARIATIONS)
    """In how many ways each validation film is scored."""
    epoch_length: int | None = None
    """The classifier's examples in an epoch, if fewer than its films."""
    branches: dict[str, "Kept"] = field(default_factory=dict)
    """The frozen backbones' maps, in a recipe that extracts them."""
    branch_graphs: dict[str, str] = field(default_factory=dict)
    """The keys of those backbones' graphs in the cache."""
    teachers: list[nn.Module] = field(default_factory=list)
    """Trained networks for the classifier to imitate."""
    teachers_size: int = 0
    """Of the crop that they are shown."""
    spec: dict[str, Any] = field(default_factory=dict)
    """The stages' entries for `model.json`."""

    def split(self, split: Split) -> list[Film]:
        return [film for film in self.films if film.split == split]

    def real(self, split: Split) -> list[Film]:
        return [film for film in self.split(split) if not film.identity.synthetic]

    def checkpoint(self, network: str, key: str) -> Path:
        """Announce a training on what `key` stands for, and give the file from which it resumes."""
        log.info("Training the %s", network)
        return self._checkpoint(network, key)

    def _checkpoint(self, network: str, key: str) -> Path:
        return self.scratch / f"{network}-{key[:16]}.checkpoint"

    def trained(self, network: str, key: str, train: Callable[[Path], bytes]) -> bytes:
        """Give a network from the cache, training it from its checkpoint if it is not there."""
        if self.cache.has(key):
            log.info("The %s is in the cache", network)
        content = self.cached(key, lambda: train(self.checkpoint(network, key)))
        self._checkpoint(network, key).unlink(missing_ok=True)
        return content

    def cached(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """Fetch what takes every process of a team to compute: all do so, or none."""
        if in_all(self.cache.has(key)):
            return from_first(self.cache.fetch_file(key, compute))
        content = from_first(compute())
        return self.cache.fetch_file(key, lambda: content)

    def inherited(self, name: str) -> bytes | None:
        """Give a graph of the model that is being fine-tuned, if it has that graph."""
        return (
            (self.base / name).read_bytes() if self.base and (self.base / name).exists() else None
        )

    def configure(self, **changes: Any) -> None:
        """Change the preprocessing's settings."""
        settings = msgspec.structs.replace(self.preprocessor.settings, **changes)
        self.preprocessor = replace(self.preprocessor, settings=settings)

    @property
    def preprocessing_key(self) -> str:
        return key_of(self.preprocessor.settings, self.preprocessor.digests)

    def prepared(self, film: Film) -> tuple[View, Lungs]:
        """Give a film's filtered view and its lungs."""

        def prepare() -> Arrays:
            view = film.view(self.cache)
            lungs = self.preprocessor.find_anatomy(view).lungs
            return {"pixels": self.preprocessor.filtered(view).pixels, "lungs": lungs.logits}

        entry = self.cache.fetch(key_of("prepared", film.key, self.preprocessing_key), prepare)
        return View(entry["pixels"]), Lungs(entry["lungs"])

    def labels(self, films: list[Film]) -> Integers:
        return np.array([self.classes.index(film.sample.label) for film in films])

    def require_each_class(self) -> None:
        """Stop where a class cannot be both learnt and validated: often a mistyped label."""
        for split, purpose in (("train", "training"), ("val", "validation")):
            present = {film.sample.label for film in self.films if film.split == split}
            if lacking := sorted(set(self.classes) - present):
                raise LunglensError(
                    f"the class {lacking[0]!r} has no usable film left for {purpose}. Add films of "
                    f"more patients, or merge it into another with --map '{lacking[0]}=CLASS'"
                )

    @property
    def is_positive(self) -> Flags:
        return np.array([name in self.positive for name in self.classes])


class Stage(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One step of a recipe. Its fields are its settings, and it does nothing by default."""

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> Self:
        """Give the settings that a recipe's `given` ones are laid over."""
        return cls()

    def check(self) -> None:
        """Stop at a wrong name now, not after hours of earlier stages."""

    def check_base(self) -> None:
        """Stop now if this stage cannot go on from an earlier model."""

    def fit(self, run: Run) -> None:
        """Learn from the training split."""

    def transform(self, run: Run) -> None:
        """Change the films that later stages see."""

    def export(self, run: Run) -> None:
        """Write this stage's part of the model folder."""
