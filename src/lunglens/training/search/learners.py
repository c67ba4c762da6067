"""The feature selectors and classifiers that EDLNet chooses among, all from scikit-learn."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, f_classif
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from torch import nn

from lunglens.arrays import Floats, Integers
from lunglens.model.folder import HeadKind
from lunglens.networks import pooled

Selector = Literal["none", "anova", "rfe", "forest"]
Classifier = Literal["dense", "svm", "knn", "bayes", "forest"]

KINDS: dict[Classifier, HeadKind] = {
    "dense": "linear",
    "svm": "smooth",
    "knn": "stepped",
    "bayes": "smooth",
    "forest": "stepped",
}
REMEMBERING: tuple[Classifier, ...] = ("svm", "knn")  # these keep training films' own features
NEIGHBOURS = 15
TREES = 100
LEAST_SPREAD = 0.1  # of the median channel's; a channel that is seldom active must not be blown up


def standardizer(rows: Floats) -> tuple[Floats, Floats]:
    """Give each column's centre and spread."""
    spread = rows.std(0)
    return rows.mean(0), np.maximum(spread, LEAST_SPREAD * np.median(spread) + 1e-6)


def select(selector: Selector, rows: Floats, labels: Integers, count: int, seed: int) -> Integers:
    """Give the places of the `count` most telling columns of standardised `rows`."""
    if selector == "none" or count >= rows.shape[1]:
        return np.arange(rows.shape[1])
    if selector == "anova":
        with warnings.catch_warnings(action="ignore"):  # of channels that never vary
            scores = np.nan_to_num(f_classif(rows, labels)[0])
    elif selector == "rfe":
        ridge = RidgeClassifier(alpha=0.1 * len(rows), class_weight="balanced")
        scores = -RFE(ridge, n_features_to_select=count, step=0.15).fit(rows, labels).ranking_
    else:
        scores = _forest(seed).fit(rows, labels).feature_importances_
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def fit_classifier(name: Classifier, rows: Floats, labels: Integers, seed: int) -> Any:
    classifiers = {
        "dense": LogisticRegression(C=100 / len(rows), class_weight="balanced", max_iter=1000),
        "svm": OneVsRestClassifier(SVC(gamma=1 / rows.shape[1], class_weight="balanced")),
        "knn": KNeighborsClassifier(min(NEIGHBOURS, len(rows))),
        "bayes": GaussianNB(var_smoothing=1e-2),
        "forest": _forest(seed),
    }
    return classifiers[name].fit(rows, labels)


def as_module(name: Classifier, fitted: Any, rows: Floats, labels: Integers) -> nn.Module:
    if name == "knn":
        return pooled.Neighbours(fitted, rows, labels)
    modules: dict[str, type[nn.Module]] = {
        "dense": pooled.Dense,
        "svm": pooled.SupportVectors,
        "bayes": pooled.NaiveBayes,
        "forest": pooled.Forest,
    }
    return modules[name](fitted)


def _forest(seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(
        TREES, max_depth=16, max_samples=0.5, class_weight="balanced", random_state=seed, n_jobs=-1
    )


@dataclass(frozen=True, slots=True)
class Candidate:
    branches: tuple[str, ...]
    selector: Selector
    classifier: Classifier

    def fit(self, rows: Floats, labels: Integers, chosen: Integers, seed: int) -> pooled.PooledHead:
        """Fit to the `chosen` columns of raw `rows`."""
        centre, spread = (values[chosen] for values in standardizer(rows))
        rows = (rows[:, chosen] - centre) / spread
        fitted = fit_classifier(self.classifier, rows, labels, seed)
        decide = as_module(self.classifier, fitted, rows, labels)
        return pooled.PooledHead(chosen, centre, spread, decide)
