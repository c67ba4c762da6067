"""Starting a run: its films, and its hold on the output folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from lunglens.datasets.classes import find_classes, find_positive
from lunglens.datasets.dataset import Dataset, Split
from lunglens.datasets.trials import thin
from lunglens.errors import LunglensError
from lunglens.files import replacing
from lunglens.model import folder as files
from lunglens.model.anatomy import find_anatomy
from lunglens.model.preprocessing import Preprocessing, Preprocessor
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.training.cache import Cache, CachedGraph, key_of
from lunglens.training.films import Film, take_in, warn_left_out
from lunglens.training.recipe import Recipe
from lunglens.training.run import Run

log = logging.getLogger(__name__)

SCRATCH = ".unfinished"


@contextmanager
def start(
    datasets: Sequence[Dataset],
    recipe: Recipe,
    out: Path,
    base: Path | None = None,
    positive: Sequence[str] | None = (),
) -> Iterator[Run]:
    """Read and split the films, and hold `out` until the block ends. It may be a stopped run's."""
    files.check_free(out, ours=SCRATCH)
    settings, classes = recipe.settings, find_classes(datasets)
    positive = () if positive is None else find_positive(classes, positive)
    if settings.most_films:
        log.warning("This is a trial on a few films; report no figure from its model")
        datasets = [thin(dataset, settings.most_films, settings.seed) for dataset in datasets]
    run = replace(empty_run(recipe, out, base), classes=classes, positive=positive)
    run.films = read_films(run, datasets, ("train", "val"))
    run.require_each_class()
    for split in ("train", "val"):
        log.info("Films in %s: %s", split, "; ".join(map(_describe, used(run, datasets, split))))
    with _claim(run, signature_of(run, recipe)):
        yield run


def empty_run(recipe: Recipe, out: Path, base: Path | None) -> Run:
    """Give a run that has no films or classes yet."""
    settings, size, cache = recipe.settings, recipe.settings.view_size, Cache()
    preprocessor = Preprocessor(
        Preprocessing(view_size=size, input_size=size, resampling=settings.resampling),
        CachedGraph(files.read_file(base or files.SHIPPED, files.ANATOMY), cache),
    )
    return Run(
        films=[],
        classes=(),
        positive=(),
        preprocessor=preprocessor,
        cache=cache,
        seed=settings.seed,
        folder=out,
        scratch=out / SCRATCH,
        base=base,
        variations=settings.variations,
    )


def read_films(run: Run, datasets: Sequence[Dataset], splits: Sequence[Split]) -> list[Film]:
    films = take_in(datasets, run.preprocessor.settings, run.cache, run.seed, splits)
    return _suitable(films, run.preprocessor, run.cache)


def used(run: Run, datasets: Sequence[Dataset], split: Split) -> tuple[files.DataUsed, ...]:
    """Count a split's films by data set and class, the synthetic ones apart."""
    names = [*enumerate(dataset.name for dataset in datasets), (None, "synthetic")]
    counts = Counter(
        (None if film.identity.synthetic else film.source, film.sample.label)
        for film in run.split(split)
    )
    return tuple(
        files.DataUsed(name, {label: counts[source, label] for label in run.classes})
        for source, name in names
        if any(counts[source, label] for label in run.classes)
    )


def _describe(data: files.DataUsed) -> str:
    return f"{data.name}: " + ", ".join(f"{count} {label}" for label, count in data.films.items())


def _suitable(films: list[Film], preprocessor: Preprocessor, cache: Cache) -> list[Film]:
    """Leave out the films that `predict` would refuse."""
    work = stream_map(lambda f: find_anatomy(preprocessor.anatomy, f.view(cache)).refusal, films)
    judged = list(zip(films, track(work, len(films), "Checking films"), strict=True))
    warn_left_out([f"{film.sample.path}: {refusal}" for film, refusal in judged if refusal])
    return [film for film, refusal in judged if not refusal]


def signature_of(run: Run, recipe: Recipe) -> str:
    """Hash all that decides the result."""
    films = [(f.key, f.source, f.sample.label, f.split, f.sample.boxes) for f in run.films]
    start = files.read_graph(run.base, files.FEATURES).digest if run.base else None
    return key_of(recipe.resolved(), films, run.positive, run.preprocessor.digests, start)


@contextmanager
def _claim(run: Run, signature: str) -> Iterator[None]:
    """Hold the folder against a second run, and against resuming with something else."""
    with holding(run.folder):
        record = run.scratch / "signature"
        if any(run.scratch.glob("*.checkpoint")) and record.read_text() != signature:
            raise LunglensError(
                f"{run.folder} holds an unfinished run with other data or settings. Repeat that "
                "run's command to resume it, or choose another --out"
            )
        with replacing(record) as scratch:
            scratch.write_text(signature)
        yield


@contextmanager
def holding(out: Path) -> Iterator[Path]:
    """Lock `out`, and give its scratch folder, which is removed if the block ends well."""
    (scratch := out / SCRATCH).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(blocking=False)
    except Timeout:
        raise LunglensError(f"another run is training into {out}") from None
    with lock:
        yield scratch
    shutil.rmtree(scratch)
