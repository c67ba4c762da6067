"""Scoring explanations: do they mark what the model relies on, and what radiologists marked?"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from lunglens.arrays import Floats
from lunglens.datasets.dataset import Sample
from lunglens.explain.methods import Explanation, methods_of, run_method
from lunglens.explain.probe import Probe
from lunglens.images.views import resize_map
from lunglens.model.model import Model
from lunglens.progress import track

STEPS = np.linspace(0, 1, 11)  # shares of the pixels
RANDOM_CELLS = 6  # the random map is as smooth as a class map


def score_explanations(model: Model, samples: Sequence[Sample]) -> dict[str, dict[str, Any]]:
    """Score each method, and a random map, on positive films."""
    rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    rng = np.random.default_rng(0)
    is_stepped = model.network.kind == "stepped"  # both Grad-CAMs are then one and the same
    methods = [m for m in methods_of(model) if not (m == "gradcam++" and is_stepped)]
    for sample in track(samples, len(samples), "Explaining"):
        if (examination := model.read(sample.path).examination) is None:
            continue
        probe = Probe(model.network, examination, model.positive)
        noise = resize_map(rng.random((RANDOM_CELLS,) * 2), (len(probe.image),) * 2)
        explanations = [run_method(probe, method) for method in methods]
        for explanation in (*explanations, Explanation("random", noise, examination.crop.frame)):
            rows[explanation.method].append(_score(probe, explanation, sample))
    return {method: _average(films) for method, films in rows.items()}


def _score(probe: Probe, explanation: Explanation, sample: Sample) -> dict[str, Any]:
    heat, examination = explanation.heat, probe.examination
    deletion, insertion = curves(probe, heat)
    rows, columns = np.nonzero(heat == heat.max())  # LIME's peak is a whole patch
    x, y = explanation.frame.point(*((at.mean() + 0.5) / len(heat) for at in (columns, rows)))
    width, height = examination.film.size
    return {
        "deletion_curve": deletion,
        "insertion_curve": insertion,
        "deletion": np.trapezoid(deletion, STEPS),
        "insertion": np.trapezoid(insertion, STEPS),
        "inside_lungs": heat[examination.lungs_in_crop(len(heat))].sum() / (heat.sum() or 1),
        "pointing_game": sample.marks(x * width, y * height) if sample.boxes else None,
    }


def curves(probe: Probe, heat: Floats) -> tuple[Floats, Floats]:
    """Hide, and then show only, ever more of the hottest pixels (Petsiuk et al. 2018)."""
    ranks = (-heat).argsort(axis=None, kind="stable").argsort().reshape(heat.shape) / heat.size
    deleted = probe.scores(lambda share: probe.image * (ranks >= share), STEPS)
    inserted = probe.scores(lambda share: probe.image * (ranks < share), STEPS)
    return expit(deleted), expit(inserted)


def _average(films: list[dict[str, Any]]) -> dict[str, Any]:
    known = {name: [film[name] for film in films if film[name] is not None] for name in films[0]}
    means = {
        name: np.mean(values, 0).tolist() if values else None for name, values in known.items()
    }
    return {"films": len(films), **means}
