"""What `predict --dicom-out` writes: the objects that the DICOM node would send."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from lunglens.files import replacing
from lunglens.images.dicom_tags import is_own_result
from lunglens.images.radiograph import MAX_BYTES
from lunglens.model.model import Model
from lunglens.model.prediction import Prediction
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.reports.dicom.header import Header, read_header, silence_tag_warnings
from lunglens.reports.dicom.results import Files, notice_files, result_files
from lunglens.reports.dicom.subject import Subject

log = logging.getLogger(__name__)

Study = tuple[str, str]  # `Header.study_key`


def write_dicom_results(model: Model, names: Mapping[str, Path]) -> None:
    """Read each film, and write `<name>.sr.dcm`, `.sc.dcm` and `.pr.dcm` for it.

    A study with no readable film gets one notice, under the name of its first file.
    """
    silence_tag_warnings()

    def answer(film: str) -> tuple[Study, Prediction] | None:
        if (header := _header_of(film)) is None or is_own_result(header.tags):
            return None
        reading = model.read(film)
        if reading.examination:
            subject = Subject(header, reading.prediction)
            _save(result_files(model, subject, reading.examination, Path(film)), names[film])
        return header.study_key, reading.prediction

    studies: defaultdict[Study, list[Prediction]] = defaultdict(list)
    for study, prediction in filter(None, track(stream_map(answer, names), len(names), "DICOM")):
        studies[study].append(prediction)
    for films in studies.values():
        if all(film.status != "ok" for film in films) and (first := _header_of(films[0].source)):
            notice = notice_files(Subject(first, films[0]), (film.reason for film in films))
            _save(notice, names[films[0].source])
    if passed := len(names) - sum(map(len, studies.values())):
        log.warning(
            "No DICOM result for %d of %d files: they are no DICOM films", passed, len(names)
        )


def _header_of(film: str) -> Header | None:
    path = Path(film)
    try:
        is_readable = path.is_file() and path.stat().st_size <= MAX_BYTES
        return read_header(path.read_bytes()) if is_readable else None
    except OSError:
        return None


def _save(files: Files, name: Path) -> None:
    for role, content in files.items():
        with replacing(Path(f"{name}.{role}.dcm")) as scratch:
            scratch.write_bytes(content)
