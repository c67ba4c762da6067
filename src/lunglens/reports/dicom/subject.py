"""Tying a result to its film, patient and study.

highdicom refuses much that real devices write: an unknown sex, a private class, a missing tag.
So each object is built on a plain stand-in for the film, and then given the film's own identity.
"""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, config, uid
from pydicom.valuerep import validate_value

from lunglens.images.dicom_tags import MANUFACTURER
from lunglens.model.prediction import Prediction
from lunglens.reports.dicom.header import Header, derived_uid

VERSION = version("lunglens")
DATES = {"PatientBirthDate": "DA", "StudyDate": "DA", "StudyTime": "TM", "PatientAge": "AS"}
SEPARATORS = {"DA": "[.-]", "TM": ":", "AS": " "}  # that old devices write, as in 1990.01.31
REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
)
SERIES_NUMBERS = {"sc": 9001, "sr": 9002, "pr": 9003}  # after any that a modality gives


@dataclass(frozen=True)
class Subject:
    """One film and what was made of it."""

    header: Header
    prediction: Prediction
    revision: int = 0
    """How many other films came under this UID before."""
    notes: tuple[str, ...] = ()
    """Sentences to add to the result."""

    def uid(self, *role: object) -> uid.UID:
        """Derive UIDs from the film, so that a result that is sent twice is still one object."""
        film = (self.header.instance, self.header.facts, self.header.pixels, self.revision)
        return derived_uid(*film, self.prediction.model.hash, self.prediction.status, *role)

    @cached_property
    def stand_in(self) -> Dataset:
        film, header = Dataset(), self.header
        for keyword in REQUIRED:
            setattr(film, keyword, None)
        film.SOPClassUID, film.Modality = uid.ComputedRadiographyImageStorage, "CR"
        film.SOPInstanceUID, film.StudyInstanceUID = header.instance, header.study
        film.SeriesInstanceUID = header.text("SeriesInstanceUID") or self.uid("film's series")
        film.Columns, film.Rows = self.prediction.width, self.prediction.height
        film.SamplesPerPixel = 1 if header.text("PhotometricInterpretation")[:4] == "MONO" else 3
        return film

    def arguments(self, role: str, title: str) -> dict[str, Any]:
        """Give what every highdicom constructor takes."""
        state = " (not analysed)" if self.prediction.status != "ok" else ""
        return {
            "series_instance_uid": self.uid(role, "series"),
            "series_number": SERIES_NUMBERS[role],
            "series_description": f"lunglens {title}{state}{' (corrected)' * bool(self.revision)}",
            "sop_instance_uid": self.uid(role),
            "instance_number": 1,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": MANUFACTURER,
            "software_versions": VERSION,
            "device_serial_number": self.prediction.model.hash,
            "content_qualification": "RESEARCH",
        }

    def stamp(self, result: Dataset) -> Dataset:
        """Put the film's identity in place of the stand-in's."""
        header = self.header
        if kind := header.text("SOPClassUID"):
            for element in result.iterall():
                if element.keyword == "ReferencedSOPClassUID":
                    element.value = kind
        if header.text("SpecificCharacterSet"):
            result.add(deepcopy(header.tags["SpecificCharacterSet"]))
        result.update(header.names)
        for keyword, form in DATES.items():
            if _is_valid(form, value := re.sub(SEPARATORS[form], "", header.text(keyword))):
                setattr(result, keyword, value)
        if (sex := header.text("PatientSex").upper()) in ("M", "F", "O"):
            result.PatientSex = sex
        return result


def _is_valid(form: str, value: str) -> bool:
    try:
        validate_value(form, value, config.RAISE)
    except ValueError:
        return False
    return bool(value) and "-" not in value  # pydicom admits the ranges of a query
