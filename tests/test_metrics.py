"""Metrics and calibration, with scikit-learn as the independent answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from lunglens.evaluation.calibration import Outputs, fit_calibration
from lunglens.evaluation.metrics import Decisions, measure, predictive_values

POSITIVE = np.array([False, True])


def decisions(seed, count=80):
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % 3 == 0
    chance = expit(rng.normal(2 * truth - 1, 1.5)).round(2)  # with ties
    return Decisions(truth, chance >= 0.5, chance, (chance >= 0.5) == truth, np.arange(count))


@given(st.integers(0, 10_000))
def test_metrics_match_scikit_learn(seed):
    films = decisions(seed)
    truth, called, chance = films.truth, films.called, films.chance
    expected = {
        "accuracy": metrics.accuracy_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(~truth, ~called),
        "precision": metrics.precision_score(truth, called),
        "negative_predictive_value": metrics.precision_score(~truth, ~called),
        "f1": metrics.f1_score(truth, called),
        "auc": metrics.roc_auc_score(truth, chance),
        "average_precision": metrics.average_precision_score(truth, chance),
        "brier": metrics.brier_score_loss(truth, chance),
    }
    figures, intervals = measure(films)
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert intervals["auc"][0] <= figures["auc"] <= intervals["auc"][1]


def test_calibration_error_by_hand():
    truth, chance = np.array([1, 1, 1, 0, 0], bool), np.array([0.95, 0.95, 0.95, 0.95, 0.15])
    films = Decisions(truth, truth, chance, truth, np.arange(5))
    assert measure(films)[0]["calibration_error"] == pytest.approx(0.8 * 0.2 + 0.2 * 0.15)


def test_more_films_of_the_same_patients_narrow_no_interval():
    films = decisions(0)
    once, five_times = measure(films)[1], measure(films.where(np.arange(80).repeat(5)))[1]
    assert five_times["accuracy"] == pytest.approx(once["accuracy"])


def test_one_class_leaves_the_auc_undefined():
    films = decisions(0)
    figures, intervals = measure(films.where(films.truth))
    assert (figures["auc"], figures["specificity"], intervals["auc"]) == (None, None, None)


def test_predictive_values_by_hand():
    values = predictive_values(0.9, 0.8, 0.05)
    assert (values["positive"], values["negative"]) == pytest.approx((45 / 235, 760 / 765))


def outputs(seed, separation=2.0, count=2000):
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < 0.3).astype(int)
    scores = 4 * rng.normal(separation * labels) - 1
    return Outputs(np.column_stack((0 * scores, scores)), labels, np.ones(count), POSITIVE)


def test_scaling_matches_logistic_regression():
    films = outputs(0)
    line = LogisticRegression(C=1e6).fit(films.logits[:, 1:], films.labels)
    found = fit_calibration(films, None, 0.98).probabilities(films.logits)
    assert found == pytest.approx(line.predict_proba(films.logits[:, 1:]), abs=0.005)


@given(st.integers(0, 10_000), st.floats(0.6, 0.99))
def test_threshold_and_band_keep_their_promises(seed, sensitivity):
    films = outputs(seed, count=500)
    fitted = fit_calibration(films, sensitivity, 0.97)
    chance = fitted.probabilities(films.logits)[:, 1]
    called = chance >= fitted.threshold
    assert sensitivity - 1e-9 <= called[films.is_ill].mean() < sensitivity + 0.02
    low, high = fitted.uncertain_band
    sure = (chance < low - 1e-9) | (chance > high + 1e-9)
    assert not sure.any() or (called == films.is_ill)[sure].mean() >= 0.97


def test_a_model_that_knows_nothing_is_nearly_always_uncertain():
    films = outputs(0, separation=0)
    fitted = fit_calibration(films, None, 0.98)
    assert (
        np.mean([fitted.is_borderline(p) for p in fitted.probabilities(films.logits)[:, 1]]) > 0.98
    )


def test_one_mistake_does_not_raise_the_lower_bound():
    truth, right = np.arange(20) < 10, np.arange(20) > 0
    _, intervals = measure(Decisions(truth, truth == right, truth / 1, right, np.arange(20)))
    assert intervals["accuracy"][0] == pytest.approx(binomtest(19, 20).proportion_ci().low)


def test_no_interval_collapses_to_a_point():
    truth = np.arange(30) < 15
    figures, intervals = measure(Decisions(truth, truth, truth / 1, truth | True, np.arange(30)))
    assert figures["sensitivity"] == 1
    assert intervals["sensitivity"] == pytest.approx(list(binomtest(15, 15).proportion_ci()))
    assert intervals["auc"] is None
    _, of_one_patient = measure(Decisions(truth, ~truth, truth / 1, truth, np.zeros(30, int)))
    assert not any(of_one_patient.values())
