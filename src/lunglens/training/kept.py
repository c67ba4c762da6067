"""Running a frozen network once on a few views of each film, and keeping what it gives."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn

from lunglens.arrays import Array, Floats
from lunglens.progress import track
from lunglens.training.cache import key_of
from lunglens.training.films import Film
from lunglens.training.loop import PASS_BATCH, autocast, in_batches
from lunglens.training.run import Run
from lunglens.training.showing import show
from lunglens.training.validation import validation_inputs

LARGEST_HALF = float(np.finfo(np.float16).max)


def frozen_digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for weights in network.parameters():
        if not weights.requires_grad:
            digest.update(weights.contiguous().numpy().data)
    return digest.hexdigest()


@dataclass(frozen=True, slots=True)
class Kept:
    """One network's outputs in the cache, in half precision."""

    run: Run
    context: str
    """A key for the network and the preprocessing."""
    views: int
    """Of each training film: the plain one, and then augmented ones."""
    variations: int
    """Of each validation film."""

    def count(self, film: Film) -> int:
        return self.views if film.split == "train" else self.variations

    def read(self, film: Film, lot: int) -> Array:
        """Give the output for one of a film's views, which `lot` picks."""
        return self.run.cache.read(self._key(film, lot % self.count(film)))["values"]

    def fill(self, network: Callable[[Tensor], Tensor], title: str, precision: str) -> None:
        """Run on the views that the cache lacks. The network must be on the training device."""
        cache, device = self.run.cache, PartialState().device
        wanted = {self._key(f, v): (f, v) for f in self.run.films for v in range(self.count(f))}
        missing = [key for key in wanted if not cache.has(key)]
        batches = in_batches(lambda key: {"image": self._view(*wanted[key])}, missing, device)
        keys = iter(missing)
        with torch.no_grad(), autocast(device, precision):
            for batch in track(batches, -(-len(missing) // PASS_BATCH), title):
                outputs = network(batch["image"]).float().clamp(-LARGEST_HALF, LARGEST_HALF)
                for values in outputs.half().contiguous().cpu().numpy():
                    cache.write(next(keys), {"values": values})

    def _key(self, film: Film, view: int) -> str:
        return key_of(self.context, film.key, film.split, view, self._seed(film, view))

    def _seed(self, film: Film, view: int) -> int | None:
        is_augmented = view and film.split == "train"
        return int(film.key[:8], 16) + self.run.seed + view if is_augmented else None

    def _view(self, film: Film, view: int) -> Floats:
        if film.split == "train":
            return show(self.run, film, self._seed(film, view))[0]
        return np.asarray(validation_inputs(self.run, film)[view])
