"""The paper's Algorithm 1, judged by cross-validation that keeps each patient in one fold."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from lunglens.arrays import Floats, Integers
from lunglens.errors import LunglensError
from lunglens.networks.pooled import PooledHead
from lunglens.training.search.learners import Candidate, Classifier, Selector, select, standardizer

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Features:
    """Films' pooled features. A film's views are rows of their own."""

    branches: Mapping[str, Floats]
    """Each as (films, views, channels)."""
    labels: Integers
    patients: Integers

    def where(self, films: Any) -> "Features":
        branches = {name: values[films] for name, values in self.branches.items()}
        return Features(branches, self.labels[films], self.patients[films])

    def rows(self, branches: Sequence[str]) -> tuple[Floats, Integers]:
        joined = np.concatenate([self.branches[name] for name in branches], 2)
        return joined.reshape(-1, joined.shape[2]), self.labels.repeat(joined.shape[1])


@dataclass(frozen=True, slots=True)
class Trial:
    phase: str
    candidate: Candidate
    auc: float
    """The mean over folds and classes."""
    auc_deviation: float
    """Between the folds."""
    balanced_accuracy: float


@dataclass
class Search:
    films: Features
    selected: int
    folds: int
    seed: int
    trials: list[Trial] = field(default_factory=list)
    _chosen: dict[object, Integers] = field(default_factory=dict)

    def run(
        self, combine: bool, selectors: Sequence[Selector], classifiers: Sequence[Classifier]
    ) -> Candidate:
        """Choose the backbones under a dense head, then the selection, and then the classifier."""
        best = Candidate(tuple(self.films.branches), "none", "dense")
        subsets = list(_subsets(best.branches)) if combine else [best.branches]
        best = self._best("backbones", [replace(best, branches=names) for names in subsets])
        best = self._best("selection", [replace(best, selector=name) for name in selectors])
        return self._best("classifier", [replace(best, classifier=name) for name in classifiers])

    def fit(self, candidate: Candidate, films: Features, fold: int | None = None) -> PooledHead:
        """Select features and fit the classifier, both on `films` alone."""
        rows, labels = films.rows(candidate.branches)
        key = (candidate.branches, candidate.selector, fold)
        if key not in self._chosen:
            centre, spread = standardizer(rows)
            scaled = (rows - centre) / spread
            self._chosen[key] = select(candidate.selector, scaled, labels, self.selected, self.seed)
        return candidate.fit(rows, labels, self._chosen[key], self.seed)

    def _best(self, phase: str, candidates: Sequence[Candidate]) -> Candidate:
        if len(candidates) == 1:
            return candidates[0]
        trials = [self._try(phase, candidate) for candidate in candidates]
        self.trials += trials
        return max(trials, key=lambda trial: trial.auc).candidate

    def _try(self, phase: str, candidate: Candidate) -> Trial:
        for earlier in self.trials:
            if earlier.candidate == candidate:
                return replace(earlier, phase=phase)
        aucs, accuracies = [], []
        for fold, (inside, outside) in enumerate(self._splits()):
            head = self.fit(candidate, self.films.where(inside), fold)
            rows, labels = self.films.where(outside).rows(candidate.branches)
            parts = torch.tensor(rows)[:, :, None, None].split(512)
            chances = softmax(torch.cat([head(part) for part in parts]).double().numpy(), 1)
            aucs.append(roc_auc_score(np.eye(chances.shape[1])[labels], chances))
            accuracies.append(balanced_accuracy_score(labels, chances.argmax(1)))
        figures = map(float, (np.mean(aucs), np.std(aucs), np.mean(accuracies)))
        trial = Trial(phase, candidate, *figures)
        log.info("%s: AUC %.4f", describe(candidate), trial.auc)
        return trial

    def _splits(self) -> list[tuple[Integers, Integers]]:
        labels, patients = self.films.labels, self.films.patients
        problem = f"some class has too few patients for {self.folds} folds; lower edlnet.folds"
        if min(len(set(patients[labels == label])) for label in set(labels)) < self.folds:
            raise LunglensError(problem)
        cutter = StratifiedGroupKFold(self.folds, shuffle=True, random_state=self.seed)
        splits = list(cutter.split(labels, labels, patients))
        if any(set(labels[part]) != set(labels) for split in splits for part in split):
            raise LunglensError(problem)
        return splits


def describe(candidate: Candidate) -> str:
    branches = " + ".join(candidate.branches)
    return f"{branches}; selection {candidate.selector}; classifier {candidate.classifier}"


def _subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, len(names) + 1):
        yield from combinations(names, size)
