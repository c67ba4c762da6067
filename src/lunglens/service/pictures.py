"""What the viewer draws: a film's pixels, and the layers that lie over them."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from lunglens.arrays import Floats
from lunglens.errors import UnsuitableError
from lunglens.images.decoders import decode
from lunglens.images.geometry import Box
from lunglens.images.radiograph import Radiograph
from lunglens.model.examination import Examination
from lunglens.model.model import Model
from lunglens.model.prediction import Prediction
from lunglens.model.regions import GRID
from lunglens.reports.dicom.header import read_header
from lunglens.reports.overlays import lung_outlines, opacity_heat
from lunglens.reports.png import encode_png

SHOWN_SIDE = 1536  # a film is halved while its shorter side stays at least this long
MOST_STRETCH = 4  # a pixel's height over its width; more is a damaged tag
PIXEL_GROUPS = (0x0028, 0x2050, 0x7FE0)  # PS3.6: image presentation, its LUT shape, pixel data


@dataclass(frozen=True, slots=True)
class Heat:
    """A map from 0 to 1, by rows. Its frame is left, top, right, bottom in shares of the film."""

    frame: list[float]
    values: list[list[float]]

    @classmethod
    def from_map(cls, values: Floats, frame: Box) -> "Heat":
        return cls([float(edge) for edge in frame], values.astype(float).round(3).tolist())


@dataclass(frozen=True, slots=True)
class Layers:
    """Each lung's outline as (x, y) in shares of the film, and the opacity behind any regions."""

    lungs: list[list[list[float]]]
    opacity: Heat | None

    @classmethod
    def from_reading(cls, model: Model, record: Prediction, evidence: Examination) -> "Layers":
        lungs = [np.round(lung, 4).tolist() for lung in lung_outlines(evidence)]
        if not record.regions:
            return cls(lungs, None)
        return cls(lungs, Heat.from_map(opacity_heat(model, evidence, GRID), evidence.crop.frame))


def film_picture(path: Path) -> bytes:
    """Give a film as it is displayed, in its true proportions. Raises `FilmError`."""
    film = displayed(path.read_bytes(), SHOWN_SIDE)
    stretch = min(max(film.pixel_aspect, 1 / MOST_STRETCH), MOST_STRETCH)
    height = max(round(film.image.height * stretch), 1)
    return encode_png(np.asarray(film.image.resize((film.image.width, height))))


def displayed(content: bytes, side: int) -> Radiograph:
    """Decode whatever the header says: the model reads no lateral, but a reader wants to see it."""
    try:
        return decode(content, side)
    except UnsuitableError:
        if (header := read_header(content)) is None or "Rows" not in header.tags:
            raise
    whole = dcmread(io.BytesIO(content), force=True)
    bare = Dataset()
    for group in PIXEL_GROUPS:
        bare.update(whole.group_dataset(group))
    bare.file_meta = whole.file_meta
    return decode(bare, side)
