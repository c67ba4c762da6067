"""Reading the films that wait on the worklist, and queueing their results."""

import sqlite3
from dataclasses import replace

import msgspec

from lunglens.model.model import Model
from lunglens.model.prediction import Prediction
from lunglens.parallel import cores, stream_map
from lunglens.reports.dicom.header import read_header
from lunglens.reports.dicom.results import Files, result_files
from lunglens.reports.dicom.sentences import LATE_FILM
from lunglens.reports.dicom.subject import Subject
from lunglens.service.logs import log_fault
from lunglens.service.metrics import Metrics
from lunglens.service.pictures import Layers
from lunglens.service.store import outbox
from lunglens.service.store.folder import Store
from lunglens.service.store.worklist import refresh

# Asked of each kind in turn, so that a backlog from the PACS does not hold up the viewer.
WAITING = """
SELECT films.*, notice FROM films CROSS JOIN studies ON studies.id = study
WHERE status = 'waiting' AND for_pacs = ? ORDER BY films.id LIMIT ?
"""
RESULT_RESERVE = 0.5  # results may use half of the space that new films must leave


def read_waiting(store: Store, model: Model, metrics: Metrics) -> bool:
    """Read a few films, on all cores. Tell whether there were any."""
    films = [film for kind in (0, 1) for film in store.rows(WAITING, kind, 2 * cores())]
    answers = stream_map(lambda film: _read(store, model, film), films, cores())
    for film, (record, layers, files) in zip(films, answers, strict=True):
        if _keep(store, film, replace(record, source=film["source"]), layers, files):
            metrics.count(record)
    return bool(films)


def _read(store: Store, model: Model, film: sqlite3.Row) -> tuple[Prediction, Layers | None, Files]:
    path, files = store.path(film["file"]), {}
    try:
        reading = model.read(path)
        record, evidence = reading.prediction, reading.examination
        if evidence is None:
            return record, None, {}
        if film["for_pacs"] and (header := read_header(path.read_bytes())):
            notes = (LATE_FILM,) if film["notice"] == "made" else ()
            subject = Subject(header, record, film["revision"], notes)
            files = result_files(model, subject, evidence, path)
        return record, Layers.from_reading(model, record, evidence), files
    except Exception as error:
        if isinstance(error, OSError) and error.errno and path.exists():
            raise  # the machine's trouble, not the film's, so it is tried again
        log_fault(f"Reading film {film['id']}", error)
        reason = f"lunglens failed on this film ({type(error).__name__})"
        summary = f"Not analysed: {reason}."
        failure = Prediction(
            source="", status="error", reason=reason, summary=summary, model=model.id
        )
        return failure, None, {}


def _keep(
    store: Store, film: sqlite3.Row, record: Prediction, layers: Layers | None, files: Files
) -> bool:
    """Commit the record and its objects as one, unless the film was deleted or changed since."""
    with store.change(list(files.values()), RESULT_RESERVE) as change:
        if not change.run(
            "UPDATE films SET status = ?, rank = ?, chance = ?, record = ?, layers = ? "
            "WHERE id = ? AND for_pacs = ? RETURNING id",
            *(record.status, record.urgency[0], record.positive_probability),
            *(msgspec.json.encode(value).decode() for value in (record, layers)),
            *(film["id"], film["for_pacs"]),
        ):
            return False
        if files:
            outbox.withdraw(change, film["study"], None)
            outbox.queue(change, film["study"], film["id"])
            change.run("UPDATE studies SET notice = NULL WHERE id = ?", film["study"])
        refresh(change, film["study"])
    return True
