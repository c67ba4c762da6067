"""Metrics, computed for many weightings of the films at once so that the bootstrap is cheap."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from lunglens.arrays import Flags, Floats, Integers

RESAMPLES = 1000
CELLS = 2_000_000  # resamples x films held at once
BINS = 10
LEAST_PATIENTS = 5  # for an interval
FEW = 5  # patients on the rarer side of a rate
AVERAGED = ("sensitivity", "precision", "f1", "auc", "average_precision")

Figures = dict[str, float | None]
Intervals = dict[str, list[float] | None]


@dataclass(frozen=True, slots=True)
class Decisions:
    """One yes-or-no question, film by film."""

    truth: Flags
    called: Flags
    chance: Floats
    right: Flags
    """Whether the label was right; with more than two classes that asks more than `called`."""
    family: Integers
    """Films of one patient share a number, and are resampled together."""

    @classmethod
    def pooled(cls, questions: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*map(astuple, questions), strict=True)))

    def where(self, chosen: Flags) -> "Decisions":
        fields = (self.truth, self.called, self.chance, self.right, self.family)
        return Decisions(*(values[chosen] for values in fields))  # type: ignore[arg-type]


def measure(decisions: Decisions) -> tuple[Figures, Intervals]:
    """Give each metric and its 95% interval. One that the films cannot define is None."""
    figures = measure_once(decisions)
    intervals: Intervals = dict.fromkeys(figures)
    if len(np.unique(decisions.family)) >= LEAST_PATIENTS:
        intervals |= {name: _interval(values) for name, values in resampled(decisions).items()}
        intervals |= _exact_intervals(decisions, figures, intervals)
    return figures, intervals


def measure_averages(questions: Sequence[Decisions]) -> dict[str, dict[str, Any]]:
    """Average over classes: `macro` weighs each class alike, and `micro` each film."""
    figures, intervals = measure(Decisions.pooled(questions))
    micro = {name: figures[name] for name in AVERAGED}
    each = [[measure_once(question)[name] for question in questions] for name in AVERAGED]
    means = np.array(each, float).mean(1).tolist()  # a class with no film leaves it undefined
    macro = {n: m if np.isfinite(m) else None for n, m in zip(AVERAGED, means, strict=True)}
    draws = [resampled(question) for question in questions]
    spans = {n: intervals[n] and _interval(np.mean([d[n] for d in draws], 0)) for n in AVERAGED}
    return {
        "macro": {**macro, "intervals": spans},
        "micro": {**micro, "intervals": {name: intervals[name] for name in AVERAGED}},
    }


def _interval(values: Floats) -> list[float] | None:
    known = values[np.isfinite(values)]
    varies = known.size and np.ptp(known) > 1e-12
    return list(map(float, np.percentile(known, (2.5, 97.5)))) if varies else None


def _exact_intervals(decisions: Decisions, figures: Figures, drawn: Intervals) -> Intervals:
    """Resampling moves a rate near 0 or 1 too little: widen it to Clopper and Pearson's."""
    truth, called = decisions.truth, decisions.called
    among = {
        "accuracy": truth | ~truth,
        "sensitivity": truth,
        "specificity": ~truth,
        "precision": called,
        "negative_predictive_value": ~called,
    }
    intervals: Intervals = {}
    for name, films in among.items():
        rate, count = figures[name], len(np.unique(decisions.family[films]))
        if rate is not None and min(hits := rate * count, misses := count - rate * count) < FEW:
            low = betaincinv(hits, misses + 1, 0.025) if hits else 0
            high = betaincinv(hits + 1, misses, 0.975) if misses else 1
            ends = [float(low), float(high), *(drawn[name] or ())]
            intervals[name] = [min(ends), max(ends)]
    return intervals


def measure_once(decisions: Decisions) -> Figures:
    figures = _weighted(decisions, np.ones((1, len(decisions.truth))))
    return {name: float(v[0]) if np.isfinite(v[0]) else None for name, v in figures.items()}


def resampled(decisions: Decisions) -> dict[str, Floats]:
    """Give each metric in each resample. The same patients always get the same resamples."""
    parts = [_weighted(decisions, weights) for weights in _resamples(decisions.family)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> Figures:
    """Say how often a positive and a negative answer are right at another prevalence."""
    caught, missed = prevalence * sensitivity, prevalence * (1 - sensitivity)
    cleared, alarmed = (1 - prevalence) * specificity, (1 - prevalence) * (1 - specificity)
    return {
        "prevalence": prevalence,
        "positive": caught / (caught + alarmed) if caught + alarmed else None,
        "negative": cleared / (cleared + missed) if cleared + missed else None,
    }


def bins_of(chance: Floats) -> Integers:
    return np.asarray(chance * BINS, int).clip(max=BINS - 1)


def _resamples(family: Integers) -> Iterator[Floats]:
    """Draw patients with replacement; a film's weight is how often its patient was drawn."""
    names, places = np.unique(family, return_inverse=True)
    rng, rows = np.random.default_rng(0), max(CELLS // len(family), 1)
    for done in range(0, RESAMPLES, rows):
        draws = rng.integers(len(names), size=(min(rows, RESAMPLES - done), len(names)))
        counts = np.stack([np.bincount(draw, minlength=len(names)) for draw in draws])
        yield counts[:, places].astype(float)


@np.errstate(invalid="ignore", divide="ignore")
def _weighted(decisions: Decisions, weights: Floats) -> dict[str, Floats]:
    truth, called, chance = decisions.truth, decisions.called, decisions.chance
    total, ill, flagged = weights.sum(1), weights @ truth, weights @ called
    caught, cleared = weights @ (truth & called), weights @ (~truth & ~called)
    gaps = np.eye(BINS)[bins_of(chance)] * (chance - truth)[:, None]  # (films, bins)

    order = np.argsort(-chance)
    ties = np.flatnonzero(np.diff(chance[order], prepend=np.inf))
    hits = np.add.reduceat((weights * truth)[:, order], ties, axis=1)  # at each distinct score
    alarms = np.add.reduceat((weights * ~truth)[:, order], ties, axis=1)
    hits_so_far = hits.cumsum(1)
    precisions = np.nan_to_num(hits_so_far / (hits_so_far + alarms.cumsum(1)))
    return {
        "accuracy": weights @ decisions.right / total,
        "sensitivity": caught / ill,
        "specificity": cleared / (total - ill),
        "precision": caught / flagged,
        "negative_predictive_value": cleared / (total - flagged),
        "f1": 2 * caught / (ill + flagged),
        "auc": (alarms * (hits_so_far - hits / 2)).sum(1) / (ill * (total - ill)),
        "average_precision": (hits * precisions).sum(1) / ill,
        "calibration_error": np.abs(weights @ gaps).sum(1) / total,
        "brier": weights @ (chance - truth) ** 2 / total,
    }
