"""Archives of real films for the benchmarks, in any number and in four kinds."""

import shutil
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from lunglens.datasets.loading import load_dataset

KINDS = ("small", "jpeg", "deep", "j2k")
DEEP_SIDE = 3000
DEEP_FILMS = 4


@cache
def make_archive(data: Path, kind: str, count: int, scratch: Path) -> Path:
    """Give class folders of `count` films. Small ones all differ; the others repeat, as links."""
    films = _films(data, kind, scratch)
    films = [films[i] for i in np.random.default_rng(0).permutation(len(films))]
    for number, (label, film) in enumerate(islice(cycle(films), count)):
        (folder := scratch / str(count) / label).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:05}{film.suffix}").hardlink_to(film)
    return scratch / str(count)


@cache
def _films(data: Path, kind: str, scratch: Path) -> list[tuple[str, Path]]:
    samples = load_dataset(data / "kermany-originals").samples
    if kind == "small":
        samples = load_dataset(data / "kermany").samples + load_dataset(data / "rsna").samples
        samples += load_dataset(data / "rsna" / "other-findings.csv", {"other": "normal"}).samples
    if kind in ("small", "jpeg"):
        return [
            (s.label, Path(shutil.copy(s.path, scratch / f"{n}.jpg")))
            for n, s in enumerate(samples)
        ]
    chosen = samples[:: len(samples) // DEEP_FILMS]
    return [(s.label, _deep(s.path, kind, scratch / f"{n}.dcm")) for n, s in enumerate(chosen)]


def _deep(source: Path, kind: str, path: Path) -> Path:
    """Enlarge a film to 16 bits, with noise in the low ones as a detector's has."""
    image = Image.open(source).convert("F").resize((DEEP_SIDE,) * 2, Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).normal(1000, 40, (DEEP_SIDE,) * 2)
    film = Dataset()
    film.file_meta = FileMetaDataset()
    film.SOPClassUID, film.Modality = uid.ComputedRadiographyImageStorage, "CR"
    film.SeriesInstanceUID = film.StudyInstanceUID = uid.generate_uid()
    film.set_pixel_data(
        (240 * np.asarray(image).clip(0, 255) + noise).astype("u2"), "MONOCHROME2", 16
    )
    if kind == "j2k":
        film.compress(uid.JPEG2000Lossless)
    film.save_as(path, enforce_file_format=True)
    return path
