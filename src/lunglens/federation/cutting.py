"""Cutting one data set into sites, by patient."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lunglens.arrays import Floats
from lunglens.training.films import Film

FLOOR = 0.1  # of an even share, so that every site can validate every class


def cut(films: Sequence[Film], sites: int, skew: float, seed: int) -> list[list[Film]]:
    """Deal out each split and class. `skew` 0 is even; at 1, the shares are quite uneven.

    Each class's shares are drawn from a Dirichlet distribution with a concentration of 1 / skew
    (Hsu et al. 2019), so that both the sites' sizes and their mixes of classes differ.
    """
    rng, patients = np.random.default_rng(seed), defaultdict(list)
    for film in sorted(films, key=lambda film: film.key):
        patients[film.family].append(film)
    shares = {
        label: rng.dirichlet(np.full(sites, 1 / skew)) + FLOOR / sites if skew else np.ones(sites)
        for label in sorted({film.sample.label for film in films})
    }
    parts: list[list[Film]] = [[] for _ in range(sites)]
    dealt: defaultdict[object, Floats] = defaultdict(lambda: np.zeros(sites))
    for own in patients.values():
        label = own[0].sample.label
        held = dealt[own[0].split, label]
        site = int(np.argmin(held / shares[label]))
        held[site] += len(own)
        parts[site] += own
    return parts
