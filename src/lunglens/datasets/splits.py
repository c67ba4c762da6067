"""Splitting by patient. Stated splits are kept; what is missing is carved from the rest."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lunglens.datasets.dataset import SPLITS, Sample, Split
from lunglens.datasets.identity import Identity, families, patients
from lunglens.errors import FilmError
from lunglens.images.decoders import decode
from lunglens.parallel import stream_map
from lunglens.progress import track

log = logging.getLogger(__name__)


class HeldOut(NamedTuple):
    """The shares that are carved: for test only where no film states a split."""

    val: float
    test: float


HELD_OUT = HeldOut(0.15, 0.15)
TOO_LITTLE = 0.03  # a stated validation split under this share of the films is topped up


def state_splits(
    samples: Sequence[Sample], seed: int, held_out: HeldOut = HELD_OUT
) -> list[Sample]:
    """Read the films, and give each the split that `train` would. Unreadable ones keep theirs."""
    found = track(stream_map(_identify, samples), len(samples), "Splitting")
    read = {i: identity for i, identity in enumerate(found) if identity}
    splits = assign_splits([samples[i] for i in read], list(read.values()), seed, held_out)
    given = dict(zip(read, splits, strict=True))
    return [replace(sample, split=given.get(i, sample.split)) for i, sample in enumerate(samples)]


def resplit(samples: Sequence[Sample], seed: int, test_share: float) -> list[Sample]:
    """Cut that share for test and a tenth for validation, whatever splits the data states."""
    unstated = [replace(sample, split=None) for sample in samples]
    return state_splits(unstated, seed, HeldOut(0.1, test_share))


def _identify(sample: Sample) -> Identity | None:
    try:
        return Identity.from_film(decode(sample.path))
    except FilmError:
        return None


def assign_splits(
    samples: Sequence[Sample],
    identities: Sequence[Identity],
    seed: int = 0,
    held_out: HeldOut = HELD_OUT,
) -> list[Split]:
    """Give each film of one data set a split, the same whatever the files' names and order.

    A synthetic film is only ever trained on, whatever split it states.
    """
    real = [i for i, identity in enumerate(identities) if not identity.synthetic]
    splits = _split([samples[i] for i in real], [identities[i] for i in real], seed, held_out)
    given = dict(zip(real, splits, strict=True))
    return [given.get(i, "train") for i in range(len(samples))]


def _split(
    samples: Sequence[Sample], identities: Sequence[Identity], seed: int, held_out: HeldOut
) -> list[Split]:
    owners = patients(samples, identities)
    if unknown := owners.count(None):
        log.warning(
            "Patients are unknown for %d of %d films, so one patient may stand in two splits. "
            "A manifest with a patient column prevents that.",
            unknown,
            len(samples),
        )
    members = defaultdict(list)
    for place, family in enumerate(families(owners, identities)):
        members[family].append(place)

    splits: list[Split] = ["train"] * len(samples)
    free = []  # families that no stated split holds out
    for places in members.values():
        held = max((samples[i].split or "train" for i in places), key=SPLITS.index)
        for i in places:
            splits[i] = samples[i].split or held
        if held == "train":
            free.append(places)

    def lot(places: list[int]) -> bytes:
        return hashlib.sha256(
            b"%d" % seed + min(identities[i].fingerprint for i in places)
        ).digest()

    free.sort(key=lot)
    totals = Counter(s.label for s, split in zip(samples, splits, strict=True) if split != "test")
    val, test = ({label: share * count for label, count in totals.items()} for share in held_out)
    if all(sample.split is None for sample in samples):
        free = _carve("test", free, samples, splits, test)
    if splits.count("val") < TOO_LITTLE * totals.total():
        _carve("val", free, samples, splits, val)
    return splits


def _carve(
    split: Split,
    free: list[list[int]],
    samples: Sequence[Sample],
    splits: list[Split],
    wanted: dict[str, float],
) -> list[list[int]]:
    """Move whole families to `split` until each class has its share; return the others."""
    taken = Counter(s.label for s, held in zip(samples, splits, strict=True) if held == split)
    spare = Counter(samples[i].label for places in free for i in places)
    left = []
    for places in free:
        labels = Counter(samples[i].label for i in places)
        needed = any(taken[label] < wanted[label] for label in labels)
        # No class gives up half of what it has left to train on in one family.
        if needed and all(2 * count <= spare[label] for label, count in labels.items()):
            taken.update(labels)
            spare.subtract(labels)
            for i in places:
                splits[i] = split
        else:
            left.append(places)
    return left


def find_leaks(splits: Sequence[Split], family_of: Sequence[int]) -> list[bool]:
    """Mark the films whose family also stands in a split that is held out more strictly."""
    strictest: defaultdict[int, int] = defaultdict(int)
    for split, family in zip(splits, family_of, strict=True):
        strictest[family] = max(strictest[family], SPLITS.index(split))
    return [SPLITS.index(s) < strictest[f] for s, f in zip(splits, family_of, strict=True)]
