"""Taking films in: each is decoded once into the cache, then given its split."""

import hashlib
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lunglens.arrays import Floats
from lunglens.datasets.ages import age_of
from lunglens.datasets.dataset import Dataset, Sample, Split
from lunglens.datasets.identity import Identity, families, patients
from lunglens.datasets.splits import assign_splits, find_leaks
from lunglens.errors import FilmError, LunglensError, UnreadableError
from lunglens.evaluation.seen import were_seen
from lunglens.images.decoders import decode
from lunglens.images.geometry import WHOLE, Box
from lunglens.images.radiograph import MAX_BYTES
from lunglens.images.views import View
from lunglens.model.folder import TRAINED_ON
from lunglens.model.preprocessing import Preprocessing
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.training.cache import Arrays, Cache, key_of

log = logging.getLogger(__name__)

NAMED = 5  # films named in a warning


@dataclass(frozen=True, slots=True)
class Film:
    """A labelled film in a run. Its pixels stay on disk."""

    sample: Sample
    source: int
    """Which of the run's data sets it is from."""
    key: str
    """Of its view in the cache."""
    identity: Identity
    age: float | None
    boxes: tuple[Box, ...]
    """In fractions of the view."""
    split: Split = "train"
    frame: Box = WHOLE
    """Where the view lies on the film."""
    family: int = -1
    """One number for the films of a patient, and for their copies."""

    def view(self, cache: Cache) -> View:
        return View(cache.read(self.key)["pixels"])


def take_in(
    datasets: Sequence[Dataset],
    settings: Preprocessing,
    cache: Cache,
    seed: int,
    splits_kept: Sequence[Split] = ("train", "val"),
) -> list[Film]:
    """Give the films of some splits. None shares a patient with a later split."""
    films: list[Film] = []
    owners: list[tuple[int, str] | None] = []
    for source, dataset in enumerate(datasets):
        work = stream_map(
            partial(_take_one, source=source, settings=settings, cache=cache), dataset.samples
        )
        results = list(track(work, len(dataset.samples), f"Reading {dataset.name}"))
        warn_left_out([result for result in results if isinstance(result, str)])
        read = [result for result in results if isinstance(result, Film)]
        samples, identities = [film.sample for film in read], [film.identity for film in read]
        splits = assign_splits(samples, identities, seed)
        films += [replace(film, split=split) for film, split in zip(read, splits, strict=True)]
        owners += [(source, name) if name else None for name in patients(samples, identities)]
    for dataset in datasets:
        _check_generator(dataset, films)
    family_of = families(owners, [film.identity for film in films])
    films = [replace(film, family=int(n)) for film, n in zip(films, family_of, strict=True)]
    leaks = find_leaks([film.split for film in films], family_of.tolist())
    reason = "its patient or a copy of it stands in a held-out split"
    marked = list(zip(films, leaks, strict=True))
    warn_left_out([f"{film.sample.path}: {reason}" for film, leaks in marked if leaks])
    return [film for film, leaks in marked if not leaks and film.split in splits_kept]


def _check_generator(dataset: Dataset, films: Sequence[Film]) -> None:
    """A folder of synthetic films lists the films that its generator learnt from."""
    held_out = (film.identity.fingerprint for film in films if film.split != "train")
    if seen := sum(were_seen(dataset.root / TRAINED_ON, held_out) or ()):
        raise LunglensError(
            f"the generator of {dataset.name} learnt from {seen} films that are held out here. "
            "Give `synthesize` the same data and seed as this run"
        )


def some_of(films: Sequence[Film], most: int | None) -> list[Film]:
    """Keep about that many films, chosen by content, and the same share of each class."""
    if most is None or most >= len(films):
        return list(films)
    groups = defaultdict(list)
    for film in sorted(films, key=lambda film: film.key):
        groups[film.source, film.sample.label, film.identity.synthetic].append(film)
    share = most / len(films)
    return [film for group in groups.values() for film in group[: math.ceil(share * len(group))]]


def warn_left_out(reasons: Sequence[str]) -> None:
    if reasons:
        lines = [*reasons[:NAMED], *(["..."] if len(reasons) > NAMED else [])]
        log.warning("Films left out: %d\n  %s", len(reasons), "\n  ".join(lines))


def balancing_weights(films: Sequence[Film]) -> Floats:
    """Weigh each class of each data set alike, so that neither is a guide to the other."""
    # Synthetic films top up a class, and are no data set of their own.
    first = min(film.source for film in films if not film.identity.synthetic)
    cells = [(first if f.identity.synthetic else f.source, f.sample.label) for f in films]
    counts = Counter(cells)
    return np.array([1 / (counts[cell] * len(counts)) for cell in cells])


def balanced_draws(films: Sequence[Film], rng: np.random.Generator) -> list[int]:
    """Draw as many places as there are films; none more often than its weight asks."""
    count, order = len(films), rng.permutation(len(films))
    marks = (np.arange(count) + rng.random()) / count
    chosen = np.searchsorted(balancing_weights(films)[order].cumsum(), marks).clip(max=count - 1)
    return list(map(int, rng.permutation(order[chosen])))


def _take_one(sample: Sample, source: int, settings: Preprocessing, cache: Cache) -> Film | str:
    """Give the film, or why it is left out."""
    try:
        key = key_of("view", file_digest(sample.path), settings.view_size, settings.resampling)
        entry = cache.fetch(key, lambda: _decode(sample, settings))
    except FilmError as error:
        return f"{sample.path}: {error}"
    frame, (width, height) = Box(*entry["frame"].tolist()), entry["size"].tolist()
    boxes = [
        Box(x / width, y / height, (x + w) / width, (y + h) / height) for x, y, w, h in sample.boxes
    ]
    patient = entry["patient"].tobytes().decode() or None
    return Film(
        sample,
        source,
        key,
        Identity(entry["fingerprint"].tobytes(), patient, bool(entry["synthetic"][0])),
        age=age_of(sample, next(iter(entry["age"].tolist()), None)),
        boxes=tuple(map(frame.relative, boxes)),
        frame=frame,
    )


def file_digest(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            decode(path)  # raises with the cause
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error


def _decode(sample: Sample, settings: Preprocessing) -> Arrays:
    film = decode(sample.path, settings.decoded_side)
    view = View.from_film(film, settings.view_size, settings.resampling)
    identity = Identity.from_film(film)
    return {
        "pixels": view.pixels,
        "frame": np.array(view.frame),
        "size": np.array(film.size),
        "fingerprint": np.frombuffer(identity.fingerprint, np.uint8),
        "patient": np.frombuffer((identity.patient or "").encode(), np.uint8),
        "synthetic": np.array([film.synthetic]),
        "age": np.array([] if film.age is None else [film.age]),
    }
