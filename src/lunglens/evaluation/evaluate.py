"""Evaluating a model on a data set: all that `metrics.json` holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from lunglens.arrays import Integers
from lunglens.datasets.ages import age_band
from lunglens.datasets.classes import check_labels
from lunglens.datasets.dataset import Dataset, Split
from lunglens.datasets.identity import families, patients
from lunglens.evaluation.faithfulness import score_explanations
from lunglens.evaluation.metrics import (
    LEAST_PATIENTS,
    Decisions,
    measure,
    measure_averages,
    predictive_values,
)
from lunglens.evaluation.scoring import Scored, Unread, choose_samples, score
from lunglens.evaluation.seen import were_seen
from lunglens.model import folder as files
from lunglens.model.calibration import check_share
from lunglens.model.model import Model
from lunglens.model.wording import caution

FORMAT = 1
MOST_GROUPS = 30  # a column with more values holds ids or free text
PREVALENCES = (0.05, 0.2, 0.5)

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Evaluation:
    model: Model
    dataset: Dataset
    scored: list[Scored]
    unread: list[Unread]
    decisions: Decisions
    """Of any positive class against the rest."""
    by_class: dict[str, Decisions]
    """Of each class against the rest."""
    metrics: Json


def evaluate(
    model: Model,
    dataset: Dataset,
    split: Split | None,
    explained: int = 0,
    prevalence: float | None = None,
) -> Evaluation:
    """Score a split, or with None every film, and the explanations of `explained` positives.

    Predictive values are also given for `prevalence`.
    """
    if prevalence is not None:
        check_share(prevalence, "the prevalence")
    check_labels(dataset, model.spec.classes)
    scored, unread = score(model, choose_samples(dataset, split, model.spec.recipe.get("seed", 0)))
    identities = [film.identity for film in scored]
    owners = patients([film.sample for film in scored], identities)
    family = families(owners, identities)
    decisions = _question(scored, model.spec.positive, family)
    classes = model.spec.classes
    by_class = {name: _question(scored, [name], family) for name in classes}
    pairs = Counter((film.sample.label, film.prediction.label) for film in scored)
    positives = [film for film in scored if film.sample.label in model.spec.positive]
    # By content, so that the choice is arbitrary and yet the same each time.
    positives.sort(key=lambda film: (not film.sample.boxes, film.identity.fingerprint[::-1]))
    metrics = {
        "format": FORMAT,
        "model": asdict(model.id),
        "data": dataset.name,
        "split": split or "all",
        **_summary(decisions),
        "patients": len(set(family.tolist())),
        "classes": classes,
        "positive": model.spec.positive,
        "threshold": model.spec.calibration.threshold,
        "confusion_matrix": [[pairs[truth, called] for called in classes] for truth in classes],
        **_unread(unread, scored, classes),
        "confident": _confident(scored, decisions),
        "per_class": {name: _summary(question) for name, question in by_class.items()},
        "averages": measure_averages(list(by_class.values())) if len(classes) > 2 else None,
        "subgroups": _subgroups(scored, decisions),
        "localisation": _localisation(positives),
        "explanations": score_explanations(model, [film.sample for film in positives[:explained]]),
        "overlap": _overlap(model, [identity.fingerprint for identity in identities]),
    }
    own_share = prevalence or model.spec.calibration.prevalence
    metrics["predictive_values"] = _predictive_values(metrics, own_share)
    metrics["warnings"] = list(_warnings(metrics, len(unread), owners.count(None)))
    return Evaluation(model, dataset, scored, unread, decisions, by_class, metrics)


def _question(scored: Sequence[Scored], classes: Sequence[str], family: Integers) -> Decisions:
    """Ask of each film whether it is of one of `classes`."""
    chances = [film.prediction.probabilities or {} for film in scored]
    return Decisions(
        truth=np.array([film.sample.label in classes for film in scored]),
        called=np.array([film.prediction.label in classes for film in scored]),
        chance=np.array([sum(chance[name] for name in classes) for chance in chances]),
        right=np.array([film.is_right for film in scored]),
        family=family,
    )


def _summary(decisions: Decisions) -> Json:
    figures, intervals = measure(decisions)
    counts = {"films": len(decisions.truth), "positives": int(decisions.truth.sum())}
    return {**counts, **figures, "intervals": intervals}


def _unread(unread: Sequence[Unread], scored: Sequence[Scored], classes: Sequence[str]) -> Json:
    counts = Counter((film.prediction.status, film.sample.label) for film in unread)
    right = sum(film.is_right for film in scored)
    return {
        "refused": {name: counts["unsuitable", name] for name in classes},
        "unreadable": {name: counts["error", name] for name in classes},
        "accuracy_counting_unread_as_wrong": right / (len(scored) + len(unread)),
    }


def _confident(scored: Sequence[Scored], decisions: Decisions) -> Json | None:
    sure = np.array([not film.prediction.uncertain for film in scored])
    return {"share": float(sure.mean()), **_summary(decisions.where(sure))} if sure.any() else None


def _subgroups(scored: Sequence[Scored], decisions: Decisions) -> dict[str, dict[str, Json]]:
    columns: defaultdict[str, list[str]] = defaultdict(lambda: [""] * len(scored))
    for place, film in enumerate(scored):
        groups = ({"view": film.view} if film.view else {}) | dict(film.sample.groups)
        if film.age is not None:
            groups["age"] = age_band(film.age)
        for column, value in groups.items():
            columns[column][place] = value
    return {
        column: {
            value: _summary(decisions.where(np.array([v == value for v in values])))
            for value in sorted(set(values) - {""})
        }
        for column, values in columns.items()
        if len(set(values)) <= MOST_GROUPS
    }


def _localisation(positives: Sequence[Scored]) -> Json | None:
    if not (boxed := [film for film in positives if film.sample.boxes]):
        return None
    hits = [f.sample.marks(*f.prediction.regions[0].peak) for f in boxed if f.prediction.regions]
    return {
        "films": len(boxed),
        "with_region": len(hits) / len(boxed),
        "peak_in_box": sum(hits) / len(hits) if hits else None,
    }


def _overlap(model: Model, fingerprints: Sequence[bytes]) -> dict[str, int | None]:
    lists = {"trained": files.TRAINED_ON, "calibrated": files.CALIBRATED_ON}
    seen = {use: were_seen(model.folder / name, fingerprints) for use, name in lists.items()}
    return {use: None if marks is None else sum(marks) for use, marks in seen.items()}


def _predictive_values(metrics: Json, own_share: float) -> list[Any]:
    rates = metrics["sensitivity"], metrics["specificity"]
    if None in rates:
        return []
    return [predictive_values(*rates, share) for share in sorted({*PREVALENCES, own_share})]


def _warnings(metrics: Json, unread: int, without_patient: int) -> Iterator[str]:
    films = metrics["films"]
    if text := caution(metrics["classes"]):
        yield text
    if None in metrics["overlap"].values():
        yield "The overlap with the model's own training data is unknown: it keeps no fingerprints."
    for use, count in metrics["overlap"].items():
        if count:
            yield f"The model was {use} on {count} of these {films} films, which flatters it."
    if unread:
        yield f"Left out of the figures as refused or unreadable: {unread} of {films + unread}."
    if metrics["patients"] < LEAST_PATIENTS:
        yield "There are too few patients for intervals. Do different patients share one id?"
    if without_patient:
        yield f"Patients are unknown for {without_patient} films, so intervals may be too narrow."
