"""What a network is shown of a film in training."""

import numpy as np

from lunglens.arrays import Floats
from lunglens.images.views import standardize
from lunglens.model.preprocessing import keep_lungs
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.training import augment
from lunglens.training.films import Film, some_of
from lunglens.training.run import Run
from lunglens.training.validation import validation_inputs


def prepare_films(run: Run, size: int, most: int | None) -> None:
    """Take each film through the preprocessing once, on all cores.

    With `most`, keep about that many real films for training, and a third as many for validation.
    Synthetic films come on top and do not lengthen the epoch, so that budgets stay equal.
    """
    run.configure(input_size=size)
    real = some_of(run.real("train"), most)
    synthetic = [film for film in run.split("train") if film.identity.synthetic]
    train = real + some_of(synthetic, len(synthetic) * len(real) // len(run.real("train")))
    run.films = train + some_of(run.split("val"), most and most // 3)
    run.epoch_length = len(real) if most else None
    work = stream_map(
        lambda film: run.prepared(film) if film.split == "train" else validation_inputs(run, film),
        run.films,
    )
    for _ in track(work, len(run.films), "Preparing films"):
        pass


def show(run: Run, film: Film, seed: int | None, size: int | None = None) -> tuple[Floats, Floats]:
    """Give the network's input, augmented if there is a seed, and the cut that made it.

    An augmented one can have another `size` than the network's.
    """
    prepare, (view, lungs) = run.preprocessor, run.prepared(film)
    box, size = prepare.crop_box(lungs), size or prepare.settings.input_size
    if seed is None:
        return standardize(prepare.crop(view, lungs).pixels), augment.plain_cut(box)
    rng = np.random.default_rng(seed)
    cut = augment.random_cut(box, rng, zoom=0.13, shift=0.05, turn=14)
    pixels = augment.vary(augment.warp(view.pixels, cut, size, fill=None), rng)
    if prepare.settings.masked:
        pixels = keep_lungs(pixels, augment.warp(lungs.logits, cut, size, fill=-1) > 0)
    return standardize(pixels), cut
