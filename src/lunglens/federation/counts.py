"""Scores as counts of films in bins, which is all that leaves a site of how a model does there."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from lunglens.arrays import Array, Flags, Floats, Integers
from lunglens.evaluation.calibration import Outputs
from lunglens.evaluation.metrics import Decisions

BIN = 0.05  # log-odds
FARTHEST = 30.0

Counts = list[tuple[tuple[int, ...], int]]  # each bin in use, and its films


def count_logits(logits: Floats, labels: Integers, sources: Integers) -> Counts:
    """Count by data set, class and score. A network that gives no numbers gets no counts."""
    if not np.isfinite(logits).all():
        return []
    return _tally(sources, labels, _binned(logits - logits[:, :1]))


def as_outputs(sites: Iterable[Counts], positive: Flags) -> Outputs:
    """Weigh each class alike, and within it each data set of each site, as `train` does."""
    tables = [_rows(counts) for counts in sites]
    rows = np.concatenate(tables)
    site = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    cells, cell, sizes = np.unique(
        np.column_stack((site, rows[:, :2])), axis=0, return_inverse=True, return_counts=True
    )
    labels = rows[:, 1]
    weights = 1 / (sizes[cell] * np.bincount(cells[:, 2])[labels])
    return Outputs(rows[:, 2:] * BIN, labels, weights / weights.sum(), positive)


def count_decisions(decisions: Decisions) -> Counts:
    score = _binned(logit(decisions.chance))
    return _tally(decisions.truth, decisions.called, decisions.right, score)


def as_decisions(counts: Counts) -> Decisions:
    """Counts do not say which films share a patient, so each film stands for one."""
    rows = _rows(counts)
    truth, called, right = rows[:, :3].T.astype(bool)
    return Decisions(truth, called, expit(rows[:, 3] * BIN), right, np.arange(len(rows)))


def _binned(scores: Floats) -> Integers:
    return np.asarray(np.round(scores.clip(-FARTHEST, FARTHEST) / BIN), int)


def _tally(*columns: Array) -> Counts:
    bins, films = np.unique(np.column_stack(columns), axis=0, return_counts=True)
    return list(zip(map(tuple, bins.tolist()), films.tolist(), strict=True))


def _rows(counts: Counts) -> Integers:
    bins, films = zip(*counts, strict=True)
    return np.repeat(np.array(bins), films, axis=0)
