"""Running a model folder on films."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from lunglens.arrays import Floats
from lunglens.errors import FilmError, UnsuitableError
from lunglens.images.decoders import decode_each
from lunglens.images.folders import walk
from lunglens.images.radiograph import Radiograph
from lunglens.images.reading import Source
from lunglens.images.views import View, standardize
from lunglens.model import folder as files
from lunglens.model.anatomy import Anatomy, Kind
from lunglens.model.examination import Examination, Reading
from lunglens.model.network import Network, combine
from lunglens.model.prediction import ModelId, Prediction, Region
from lunglens.model.regions import GRID, Field, find_regions
from lunglens.model.wording import caution, summarize
from lunglens.parallel import stream_groups

LEAST_SIDE = 96  # pixels
PHOTO_ADVICE = "; export the film from the X-ray system, or photograph it square on with no glare"


def load_model(folder: str | Path | None = None, prevalence: float | None = None) -> "Model":
    """Open a model folder, or the shipped model.

    With `prevalence`, probabilities are for a population where that share has pneumonia.
    """
    return Model(files.SHIPPED if folder is None else Path(folder), prevalence)


class Model:
    """A model folder, ready to run. Many threads may share it."""

    def __init__(self, folder: Path, prevalence: float | None = None) -> None:
        self.folder = folder
        self.spec = files.read_spec(folder)
        self.positive = np.array([name in self.spec.positive for name in self.spec.classes])
        if prevalence is not None:
            moved = self.spec.calibration.at_prevalence(prevalence, self.positive)
            self.spec = msgspec.structs.replace(self.spec, calibration=moved)
        self.preprocessor = files.read_preprocessor(folder, self.spec.preprocessing)
        self.network = Network.open(folder, self.spec.head)
        digests = [*self.preprocessor.digests, *self.network.digests]
        content = msgspec.json.encode((self.spec, digests))
        self.id = ModelId(self.spec.name, hashlib.sha256(content).hexdigest()[:16])

    def predict(self, source: Source) -> Prediction:
        """Read a path, bytes, an array or a pydicom Dataset. Bad input gives a record too."""
        return self.read(source).prediction

    def predict_many(self, sources: Iterable[Source] | str | Path) -> Iterator[Prediction]:
        """Read many films on all cores, in order and in constant memory. Folders are walked."""
        return self.predict_each(expand(sources))

    def predict_each(self, films: Iterable[Source]) -> Iterator[Prediction]:
        """Do the same for films that need no walking."""
        return stream_groups(lambda group: [r.prediction for r in self.read_each(group)], films)

    def read(self, source: Source) -> Reading:
        """Predict, and keep the evidence."""
        return self.read_each([source])[0]

    def read_each(self, sources: Sequence[Source]) -> list[Reading]:
        """Read a few films step by step: each network then stays in the processor's cache."""
        films = decode_each(sources, self.spec.preprocessing.decoded_side)
        located = [film if isinstance(film, FilmError) else self._locate(film) for film in films]
        examined = [one if isinstance(one, FilmError) else self._examine(*one) for one in located]
        return list(map(self._reading, sources, examined))

    def _locate(self, film: Radiograph) -> tuple[Radiograph, View, Anatomy] | FilmError:
        if min(film.size) < LEAST_SIDE:
            return UnsuitableError(
                f"the image is too small to read: under {LEAST_SIDE} pixels across"
            )
        view = self.preprocessor.view(film)
        anatomy = self.preprocessor.find_anatomy(view)
        if anatomy.refusal:
            return UnsuitableError(anatomy.refusal + (PHOTO_ADVICE if film.photographed else ""))
        return film, view, anatomy

    def _examine(self, film: Radiograph, view: View, anatomy: Anatomy) -> Examination:
        crop = self.preprocessor.crop(self.preprocessor.filtered(view), anatomy.lungs)
        maps = self.network.features(standardize(crop.pixels)[None])
        return Examination(film, view, anatomy, crop, maps, self.network.head(maps)[0])

    def _reading(self, source: Source, outcome: Examination | FilmError) -> Reading:
        is_path = isinstance(source, str | os.PathLike)
        name = str(source) if is_path else f"<{type(source).__name__}>"
        if isinstance(outcome, Examination):
            return Reading(self._conclude(name, outcome), outcome)
        refusal = Prediction(
            source=name,
            status=outcome.status,
            reason=str(outcome),
            summary=f"Not analysed: {outcome}.",
            model=self.id,
        )
        return Reading(refusal)

    def label(self, examination: Examination) -> str:
        probabilities = self.spec.calibration.probabilities(examination.logits)
        return self.spec.classes[self.spec.calibration.choose(probabilities, self.positive)]

    def opacity(self, examination: Examination, size: int) -> Floats:
        """Map opacity over the crop, from 0 to 1. A model that saw no boxes gives its class map."""
        maps = examination.maps
        if "opacity" not in maps:
            return combine(maps, self.network.channel_weights(maps, self.positive), size)
        # Bicubic, so that a peak can fall between the map's cells.
        logits = Image.fromarray(maps["opacity"][0, 0]).resize(
            (size, size), Image.Resampling.BICUBIC
        )
        return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(logits) / 2))

    def _conclude(self, source: str, examination: Examination) -> Prediction:
        calibration, film = self.spec.calibration, examination.film
        probabilities = calibration.probabilities(examination.logits)
        label = self.label(examination)
        positive = label in self.spec.positive
        chance = min(float(probabilities[self.positive].sum()), 1.0)
        doubts = tuple(self._doubts(examination, chance))
        is_suspect = positive or calibration.is_borderline(chance)
        regions, share = self._regions(examination) if is_suspect else ((), 0.0)
        return Prediction(
            source=source,
            status="ok",
            label=label,
            positive=positive,
            probabilities=dict(zip(self.spec.classes, probabilities.tolist(), strict=True)),
            positive_probability=chance,
            uncertain=bool(doubts),
            doubts=doubts,
            summary=summarize(label, positive, bool(doubts), regions, film.mirrored is None),
            caution=caution(self.spec.classes),
            regions=regions,
            lung_share=share,
            side_assumed=film.mirrored is None,
            width=film.size[0],
            height=film.size[1],
            model=self.id,
        )

    def _regions(self, examination: Examination) -> tuple[tuple[Region, ...], float]:
        frame = examination.crop.frame
        midline, _ = examination.view.frame.point(examination.anatomy.lungs.midline, 0)
        field = Field(
            heat=self.opacity(examination, GRID),
            lungs=examination.lungs_in_crop(GRID),
            midline=(midline - frame.left) / frame.width,
            frame=frame,
        )
        return find_regions(field, examination.film)

    def _doubts(self, examination: Examination, chance: float) -> Iterator[str]:
        film, ages = examination.film, self.spec.ages
        if self.spec.calibration.is_borderline(chance):
            yield "the probability is close to the threshold"
        if ages and film.age is not None and not ages[0] <= int(film.age) <= ages[1]:
            yield f"the patient's age is outside the validated {ages[0]:g} to {ages[1]:g} years"
        if film.photographed or examination.anatomy.kind == Kind.PHOTOGRAPHED:
            yield "the image looks like a photograph of a film" + PHOTO_ADVICE
        if film.synthetic:
            yield "the image is marked as synthetic"
        if not examination.anatomy.lungs.is_plausible():
            yield "two lungs could not be outlined"


def expand(sources: Iterable[Source] | str | os.PathLike[str]) -> Iterator[Source]:
    """Replace each folder with the films below it."""
    if isinstance(sources, str | os.PathLike | bytes):
        sources = [sources]
    for source in sources:
        if isinstance(source, str | os.PathLike):
            yield from walk(os.fspath(source))
        else:
            yield source
