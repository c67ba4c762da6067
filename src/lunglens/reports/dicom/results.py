"""The objects that make up one result, as the bytes of their files."""

import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from lunglens.images.decoders import decode
from lunglens.model.examination import Examination
from lunglens.model.model import Model
from lunglens.reports.dicom.presentation_state import presentation_state
from lunglens.reports.dicom.secondary_capture import LEAST_WIDTH, secondary_capture
from lunglens.reports.dicom.structured_report import structured_report
from lunglens.reports.dicom.subject import Subject
from lunglens.reports.overlays import draw_findings, lung_outlines

OVERLAY_SIDE = 1024
MOST_REASONS = 3

Files = dict[str, bytes]
"""By role: `sr`, `sc` or `pr`."""


def result_files(model: Model, subject: Subject, examination: Examination, film: Path) -> Files:
    """Give the report, the overlay and the presentation state for a film that was read."""
    side = max(min(OVERLAY_SIDE, max(examination.film.size)), LEAST_WIDTH)
    if examination.film.image.size != examination.film.size:
        examination = replace(examination, film=decode(film, side * 3 // 4))
    overlay = draw_findings(model, subject.prediction, examination, side)
    return _encoded(
        subject,
        sr=structured_report(subject),
        sc=secondary_capture(subject, overlay),
        pr=presentation_state(subject, lung_outlines(examination)),
    )


def notice_files(subject: Subject, reasons: Iterable[str | None]) -> Files:
    """Say of a study with no readable film that it was not analysed, and why."""
    listed = "; ".join(list(filter(None, dict.fromkeys(reasons)))[:MOST_REASONS])
    refusal = replace(subject.prediction, summary=f"Not analysed: {listed}.")
    subject = replace(subject, prediction=refusal)
    return _encoded(subject, sr=structured_report(subject), sc=secondary_capture(subject, None))


def _encoded(subject: Subject, **objects: Dataset) -> Files:
    files = {}
    for role, result in objects.items():
        subject.stamp(result).save_as(content := io.BytesIO(), enforce_file_format=True)
        files[role] = content.getvalue()
    return files
