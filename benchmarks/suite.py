"""Time every feature through every interface, on few and many films, small and large.

Each figure stands beside a baseline that is timed on a few of the same films and multiplied out.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import mean
from threading import Event, Thread

import baselines
import peer
import psutil
import serve
import typer
from pydicom import dcmread, uid
from pynetdicom import AE
from samples import KINDS, make_archive

from lunglens.datasets.loading import load_dataset

BASELINE_SECONDS = 3
MOST_WRITTEN = {"small": 10_000, "jpeg": 200, "deep": 20, "j2k": 20}  # films
LIBRARY = "import lunglens, sys; all(lunglens.load_model().predict_many(sys.argv[1]))"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


@contextmanager
def watched(process: psutil.Process) -> Iterator[list[float]]:
    """Note the resident memory of a process and its helpers, 20 times a second."""
    sizes, done = [0.0], Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                tree = (process, *process.children(recursive=True))
                sizes.append(sum(member.memory_info().rss for member in tree) / 1e6)

    Thread(target=watch).start()
    try:
        yield sizes
    finally:
        done.set()


def command(*words: object) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        options = {"cwd": scratch, "env": os.environ | {"LUNGLENS_CACHE": f"{scratch}/cache"}}
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, words)), stdout=subprocess.DEVNULL, stderr=log, **options
        )
        with watched(process) as sizes:
            status = subprocess.Popen.wait(process)
        log.seek(0)
        assert status == 0, log.read()
        return Cost(time.perf_counter() - start, max(sizes))


def lunglens(verb: str, *options: str) -> Callable[[Path], Cost]:
    return lambda films: command(serve.LUNGLENS, verb, films, *options)


def paths(films: Path) -> list[str]:
    return [str(sample.path) for sample in load_dataset(films).samples]


def over_http(films: Path) -> Cost:
    bodies = map(serve.form, paths(films))
    with serve.serving() as service, watched(service.process) as sizes:
        return Cost(serve.seconds(service.crowd, bodies), max(sizes))


def over_dicom(films: Path) -> Cost:
    """Store each film as a new study, and wait until the last has been read."""
    sender = AE()
    sender.add_requested_context(uid.ComputedRadiographyImageStorage, uid.JPEG2000Lossless)
    with serve.serving() as service, watched(service.process) as sizes:
        start = time.perf_counter()
        link = sender.associate("127.0.0.1", service.dicom_port, ae_title="LUNGLENS")
        for film in map(dcmread, paths(films)):
            film.SOPInstanceUID, film.StudyInstanceUID = uid.generate_uid(), uid.generate_uid()
            assert link.send_c_store(film).Status == 0
        link.release()
        while service.is_reading():
            time.sleep(0.02)
        return Cost(time.perf_counter() - start, max(sizes))


@dataclass(frozen=True)
class Feature:
    run: Callable[[Path], Cost]
    baseline: Callable[[list[str]], None]
    kinds: tuple[str, ...] = KINDS
    least: int = 1
    writes: bool = False
    """Whether it writes each film out again, which for many large ones would fill the disk."""
    share: float = 1.0
    """Of the films, for which the baseline is counted."""


FEATURES = {
    "python": Feature(lambda films: command(sys.executable, "-c", LIBRARY, films), peer.predict),
    "predict": Feature(lunglens("predict", "--out=results.jsonl"), peer.predict),
    "http": Feature(over_http, peer.predict),
    "dicom": Feature(over_dicom, peer.predict, kinds=("j2k",), writes=True),
    "explain": Feature(lunglens("explain", "--out=maps"), baselines.explain, writes=True),
    "prepare": Feature(
        lunglens("prepare", "--steps=clahe,lungs", "--out=films"), baselines.prepare, writes=True
    ),
    "audit": Feature(lunglens("audit"), baselines.decode, least=100),
    "evaluate": Feature(
        lunglens("evaluate", "--split=all", "--out=report"), peer.predict, least=100
    ),
    # The larger kinds repeat a few films, and copies of one film cannot be split.
    "train": Feature(
        lunglens("train", "--set=classify.schedule.epochs=1", "--out=model"),
        baselines.train,
        kinds=("small",),
        least=100,
        share=0.7,  # the training split
    ),
}


@cache
def seconds_a_film(baseline: Callable[[list[str]], None], archive: Path) -> float:
    films = paths(archive)
    baseline(films[:1])
    mixed, times = cycle(Random(0).sample(films, len(films))), []
    while sum(times) < BASELINE_SECONDS:
        times.append(serve.seconds(baseline, list(islice(mixed, peer.BATCH))))
    return mean(times) / peer.BATCH


def time_feature(name: str, kind: str, counts: list[int], archive: Callable[[int], Path]) -> None:
    feature = FEATURES[name]
    most = MOST_WRITTEN[kind] if feature.writes else max(counts)
    each = seconds_a_film(feature.baseline, archive(100))
    for count in sorted({min(count, most) for count in counts if count >= feature.least}):
        cost, base = feature.run(archive(count)), count * feature.share * each
        figures = (
            f"{cost.seconds:.1f} | {cost.megabytes:.0f} | {base:.1f} | {base / cost.seconds:.1f}"
        )
        print(f"| {name} | {kind} | {count:,} | {figures} |", flush=True)


def main(
    data: Path,
    features: str = ",".join(FEATURES),
    kinds: str = ",".join(KINDS),
    counts: str = "1,1000,10000",
) -> None:
    """Print a table in Markdown. Commands' times include starting up; the baselines' do not."""
    print("| Feature | Kind | Films | Seconds | Peak MB | Baseline's seconds | Ratio |")
    print("|---" * 7 + "|")
    for kind in kinds.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            archive = partial(make_archive, data, kind, scratch=Path(scratch))
            for name in features.split(","):
                if kind in FEATURES[name].kinds:
                    time_feature(name, kind, list(map(int, counts.split(","))), archive)


if __name__ == "__main__":
    typer.run(main)
