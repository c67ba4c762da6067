"""Refitting a model's probabilities and threshold to one site's films, without retraining."""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from lunglens.datasets.ages import age_range
from lunglens.datasets.classes import check_labels
from lunglens.datasets.dataset import Dataset
from lunglens.datasets.identity import families, patients
from lunglens.errors import LunglensError
from lunglens.evaluation.calibration import Outputs, fit_calibration
from lunglens.evaluation.scoring import Scored, score
from lunglens.evaluation.seen import read_seen, were_seen, write_seen
from lunglens.model import folder as files
from lunglens.model.calibration import Calibration, check_share, log_odds
from lunglens.model.card import write_card
from lunglens.model.model import Model

log = logging.getLogger(__name__)

LEAST_FILMS = 20  # on each side
ENOUGH_FILMS = 100
LEAST_AUC = 0.6
CONFIDENT_ACCURACY = 0.98


@dataclass(frozen=True, slots=True)
class Rate:
    """A share of films, with its exact 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: int, films: int) -> "Rate":
        return cls(hits / films, *binomtest(hits, films).proportion_ci())


@dataclass(frozen=True, slots=True)
class Recalibration:
    """The new calibration, and how it does on the films that it was fitted to."""

    calibration: Calibration
    sensitivity: Rate
    specificity: Rate


def recalibrate(
    model: Model, dataset: Dataset, out: Path, sensitivity: float, prevalence: float | None = None
) -> Recalibration:
    """Write a copy of the model to `out`, calibrated on all but the data's stated test split."""
    files.check_free(out)
    check_share(sensitivity, "the sensitivity")
    if prevalence is not None:
        check_share(prevalence, "the prevalence")
    check_labels(dataset, model.spec.classes)
    films = _usable_films(model, dataset)
    _check_enough(model, films, sensitivity)
    labels = np.array([model.spec.classes.index(film.sample.label) for film in films])
    logits = np.stack([film.logits for film in films])
    outputs = Outputs(logits, labels, np.ones(len(films)), model.positive)
    if (auc := roc_auc_score(outputs.is_ill, log_odds(logits, model.positive))) < LEAST_AUC:
        raise LunglensError(
            f"the model cannot tell these films' classes apart (AUC {auc:.2f}), so no threshold "
            "would serve. Check that the labels are not swapped"
        )
    calibration = fit_calibration(outputs, sensitivity, CONFIDENT_ACCURACY)
    called = calibration.probabilities(logits)[:, model.positive].sum(1) >= calibration.threshold
    if prevalence is not None:
        calibration = calibration.at_prevalence(prevalence, model.positive)
    _write(model, calibration, dataset.name, films, out)
    ill = outputs.is_ill
    return Recalibration(
        calibration,
        Rate.of(int(called[ill].sum()), int(ill.sum())),
        Rate.of(int((~called[~ill]).sum()), int((~ill).sum())),
    )


def _usable_films(model: Model, dataset: Dataset) -> list[Scored]:
    read, unread = score(model, dataset.samples)
    samples, identities = [film.sample for film in read], [film.identity for film in read]
    family = families(patients(samples, identities), identities).tolist()
    tested = {number for number, s in zip(family, samples, strict=True) if s.split == "test"}
    scored = [film for film, number in zip(read, family, strict=True) if number not in tested]
    learnt = were_seen(model.folder / files.TRAINED_ON, (f.identity.fingerprint for f in scored))
    films = [film for place, film in enumerate(scored) if not (learnt and learnt[place])]
    for count, reason in (
        (len(read) - len(scored), "they, their patients or their copies are in the test split"),
        (len(unread), "they were refused or unreadable"),
        (len(scored) - len(films), "the model was trained on them, and is too sure of them"),
    ):
        if count:
            log.warning("Leaving out %d films: %s", count, reason)
    return films


def _check_enough(model: Model, films: Sequence[Scored], sensitivity: float) -> None:
    counts = Counter(film.sample.label for film in films)
    ill = sum(counts[name] for name in model.spec.positive)
    well, least_ill = len(films) - ill, max(LEAST_FILMS, math.ceil(1 / (1 - sensitivity) - 1e-6))
    if ill < least_ill or well < LEAST_FILMS:
        raise LunglensError(
            f"too few films to calibrate: {ill} positive and {well} negative are usable, and a "
            f"sensitivity of {sensitivity:g} needs at least {least_ill} and {LEAST_FILMS}"
        )
    if absent := [name for name in model.spec.classes if not counts[name]]:
        raise LunglensError(f"too few films to calibrate: none is of the class {absent[0]!r}")
    if min(ill, well) < ENOUGH_FILMS:
        log.warning(
            "%d positive and %d negative films are too few for a firm threshold; "
            "aim for %d of each",
            *(ill, well, ENOUGH_FILMS),
        )


def _write(
    model: Model, calibration: Calibration, data: str, films: Sequence[Scored], out: Path
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for path in model.folder.iterdir():
        if path.is_file() and path.name != files.SPEC:
            shutil.copyfile(path, out / path.name)
    if (earlier := read_seen(model.folder / files.CALIBRATED_ON)) is not None:
        write_seen(out / files.CALIBRATED_ON, earlier + [f.identity.fingerprint for f in films])
    used = files.DataUsed(data, dict(Counter(film.sample.label for film in films)))
    spec = msgspec.structs.replace(
        model.spec,
        name=model.spec.name.removesuffix("-calibrated") + "-calibrated",
        calibration=calibration,
        ages=age_range([*(model.spec.ages or ()), *(film.age for film in films)]),
        validated_on=(*model.spec.validated_on, used),
    )
    write_card(out, spec)
    files.write_spec(out, spec)
