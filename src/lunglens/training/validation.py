"""Scoring on the harder validation, on which every choice of a run is made."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from lunglens.arrays import Floats
from lunglens.evaluation.calibration import Outputs, fit_scaling
from lunglens.images.views import standardize
from lunglens.model.network import Network
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.training.cache import Arrays, key_of
from lunglens.training.films import Film, balancing_weights
from lunglens.training.run import Run
from lunglens.training.variations import VARIATIONS, varied


def validation_inputs(run: Run, film: Film) -> Floats:
    """Give a film's network input in the run's number of variations, prepared as `predict` would.

    Which variation comes first differs from film to film.
    """
    prepare, seed = run.preprocessor, int(film.key[:8], 16)

    def crop_all() -> Arrays:
        views = varied(film.view(run.cache).pixels, seed)
        chosen = [views[(seed + i) % len(views)] for i in range(run.variations)]
        crops = [prepare.crop(prepare.filtered(v), prepare.find_anatomy(v).lungs) for v in chosen]
        return {"crops": np.stack([crop.pixels for crop in crops])}

    key = key_of("varied", film.key, run.preprocessing_key, list(VARIATIONS), run.variations)
    return np.stack([standardize(crop) for crop in run.cache.fetch(key, crop_all)["crops"]])


def as_outputs(run: Run, logits: Floats) -> Outputs:
    """Label logits that run film by film through the validation split, several to a film."""
    films = run.split("val")
    each = len(logits) // len(films)
    labels, weights = run.labels(films).repeat(each), balancing_weights(films).repeat(each)
    return Outputs(logits, labels, weights, run.is_positive)


def log_loss(outputs: Outputs) -> float:
    of_truth = log_softmax(outputs.logits, 1)[np.arange(len(outputs.labels)), outputs.labels]
    return -float(np.average(of_truth, weights=outputs.weights))


def calibrated_loss(outputs: Outputs) -> float:
    """Judge after calibration: at a steady rate, the logits' offset swings between epochs."""
    temperature, offsets = fit_scaling(outputs)
    return log_loss(replace(outputs, logits=outputs.logits / temperature + offsets))


def score_graphs(run: Run, network: Network) -> Outputs:
    """Run exported graphs on the variations of every validation film.

    Frozen backbones are not run again: their maps are in the cache.
    """

    def logits(film: Film) -> Floats:
        if not run.branches:
            return network.logits(validation_inputs(run, film))
        views = range(run.variations)
        maps = {name: [kept.read(film, v) for v in views] for name, kept in run.branches.items()}
        return network.head({name: np.array(values, np.float32) for name, values in maps.items()})

    films = run.split("val")
    work = track(stream_map(logits, films), len(films), "Validating")
    return as_outputs(run, np.concatenate(list(work)))
