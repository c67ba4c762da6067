"""Telling the PACS that a study was not analysed, since silence would look like a negative."""

import json
import sqlite3
import time

from lunglens.model.model import Model
from lunglens.model.prediction import Prediction
from lunglens.reports.dicom.header import read_header
from lunglens.reports.dicom.results import Files, notice_files
from lunglens.reports.dicom.subject import Subject
from lunglens.service.logs import log_fault
from lunglens.service.reading import RESULT_RESERVE
from lunglens.service.store import outbox
from lunglens.service.store.folder import Store

SETTLED = """
SELECT id, version FROM studies WHERE notice = 'due' AND received <= ?
AND NOT EXISTS (SELECT 1 FROM films WHERE study = studies.id AND status = 'waiting') LIMIT 1
"""
OWED = """
SELECT file, status, revision, record FROM films WHERE study = ? AND for_pacs
ORDER BY revision DESC, id
"""


def decide_notice(store: Store, model: Model, settle: float) -> bool:
    """Decide on one study to which nothing has come for `settle` seconds, if there is one.

    The wait is for the frontal film, which often follows a lateral or a dose report.
    """
    if (study := store.row(SETTLED, time.time() - settle)) is None:
        return False
    films, files = store.rows(OWED, study["id"]), {}
    if films and all(film["status"] in ("unsuitable", "error") for film in films):
        try:
            files = _notice(store, model, films)
        except Exception as error:  # noqa: BLE001 (it would hold up every later notice)
            log_fault(f"The notice for study {study['id']}", error)
    with store.change(list(files.values()), RESULT_RESERVE) as change:
        sql = "UPDATE studies SET notice = ? WHERE id = ? AND version = ? RETURNING id"
        if change.run(sql, "made" if files else None, *study):
            outbox.queue(change, study["id"], None)
    return True


def _notice(store: Store, model: Model, films: list[sqlite3.Row]) -> Files:
    first = films[0]
    header = read_header(store.path(first["file"]).read_bytes())
    assert header  # or it would not be for the PACS
    refusal = Prediction(source="", status=first["status"], summary="", model=model.id)
    reasons = (json.loads(film["record"])["reason"] for film in films)
    return notice_files(Subject(header, refusal, first["revision"]), reasons)
