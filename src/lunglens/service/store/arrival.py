"""What the worklist keeps of a file's header."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from lunglens.images.dicom_tags import age_in_years
from lunglens.reports.dicom.header import Header
from lunglens.service.store.worklist import searchable

LONGEST = 300  # characters of a name or tag


@dataclass(frozen=True, slots=True, kw_only=True)
class Arrival:
    uid: str
    study: str
    """`Header.study_key`, as JSON."""
    name: str
    facts: str = ""
    pixels: str = ""
    syntax: str = ""
    patient_id: str = ""
    birth_date: str = ""
    sex: str = ""
    date: str = ""
    accession: str = ""
    view: str = ""
    age: float | None = None

    @classmethod
    def from_header(cls, header: Header) -> "Arrival":
        def text(keyword: str) -> str:
            return header.text(keyword)[:LONGEST]

        age = None
        with suppress(Exception):  # a damaged tag
            age = age_in_years(header.tags)
        return cls(
            uid=header.instance[:LONGEST],
            study=json.dumps([part[:LONGEST] for part in header.study_key]),
            name=text("PatientName"),
            facts=header.facts,
            pixels=header.pixels,
            syntax=header.syntax[:LONGEST],
            patient_id=text("PatientID"),
            birth_date=_iso_date(text("PatientBirthDate")),
            sex=text("PatientSex"),
            date=_iso_date(text("StudyDate")),
            accession=text("AccessionNumber"),
            view=text("ViewPosition").upper(),
            age=age,
        )

    @classmethod
    def from_file(cls, content: bytes, name: str) -> "Arrival":
        """A file with no header is a study of its own, under the file's name."""
        key = f"file {hashlib.sha256(content).hexdigest()}"
        return cls(uid=key, study=json.dumps([key, ""]), name=name[:LONGEST])

    @property
    def search(self) -> str:
        dates = (self.date, self.date.replace("-", ""))
        return searchable(" ".join((self.name, self.patient_id, self.accession, *dates)))


def _iso_date(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        return text
