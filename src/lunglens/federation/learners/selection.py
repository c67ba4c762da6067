"""Choosing EDLNet's features from the sites' mean statistics. No film's own features travel."""

import numpy as np

from lunglens.arrays import Floats, Integers
from lunglens.federation.learners.learner import Averaging
from lunglens.federation.messages import NOTHING, Design, Step
from lunglens.training.search.learners import Selector, fit_classifier, standardizer

LEAST_SIZE = 1e-3  # well above the error of secure aggregation


def site_statistic(step: Step, rows: Floats, members: Floats, given: Floats, seed: int) -> Floats:
    """Answer one step. `members` is (rows, classes), with a 1 at each row's class."""
    if step == "sizes":
        return np.asarray(np.sqrt(np.square(rows, dtype=float).mean(0)))
    if step == "importances":
        forest = fit_classifier("forest", rows, members.argmax(1), seed)
        return np.asarray(forest.feature_importances_)
    scaled = rows / given.astype(float)
    sums = members.sum(0), (members.T @ scaled).ravel(), np.square(scaled).sum(0)
    return np.asarray(np.concatenate(sums) / len(rows))


def select_features(
    average: Averaging, films: int, classes: int, selector: Selector, count: int
) -> Design:
    """Ask first for each feature's size, since a masked value must lie in a known range."""
    sizes = average("sizes", NOTHING).clip(min=0) + LEAST_SIZE
    moments = average("moments", sizes)
    shares, sums, squares = np.split(moments, (classes, len(moments) - len(sizes)))
    sums = sums.reshape(classes, -1)
    mean = sums.sum(0)
    variance = (squares - mean**2).clip(min=0)
    if selector == "none" or count >= len(sizes):
        chosen: Integers = np.arange(len(sizes))
    else:
        if selector == "forest":
            scores = average("importances", NOTHING)
        else:  # the share of the variance that lies between classes ranks as ANOVA's F does
            between = (sums**2 / shares.clip(min=1e-4)[:, None]).sum(0) - mean**2
            scores = between / (variance + LEAST_SIZE)
        chosen = np.sort(np.argsort(-scores, kind="stable")[:count])
    # Two rows with that mean and variance, so that the floor on the spread is the one `train` has.
    centre, spread = standardizer(sizes * (mean + np.outer((-1, 1), np.sqrt(variance))))
    return Design(
        films=films,
        chosen=tuple(chosen.tolist()),
        centre=tuple(centre[chosen].tolist()),
        spread=tuple(spread[chosen].tolist()),
    )
