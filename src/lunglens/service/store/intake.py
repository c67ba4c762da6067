"""Taking in a file: once, and on disk before anyone is told so."""

import sqlite3
import threading
import time
from dataclasses import dataclass
from typing import Literal

from pydicom.uid import UncompressedTransferSyntaxes

from lunglens.errors import FilmError
from lunglens.images.dicom_tags import is_own_result
from lunglens.reports.dicom.header import read_header
from lunglens.service.pictures import displayed
from lunglens.service.store import outbox
from lunglens.service.store.arrival import LONGEST, Arrival
from lunglens.service.store.folder import Change, Store
from lunglens.service.store.worklist import refresh

FULL_SIZE = 2**16  # DICOM's longest side

_turns = [threading.Lock() for _ in range(64)]  # two senders of one film take turns


@dataclass(frozen=True, slots=True)
class Receipt:
    outcome: Literal["new", "duplicate", "corrected", "own result", "skipped"]
    study: int | None = None
    film: int | None = None


def receive(store: Store, content: bytes, source: str, for_pacs: bool = False) -> Receipt:
    """Put a file on the worklist, to be read. `for_pacs` has its result sent."""
    header = read_header(content)
    if header and is_own_result(header.tags):
        return Receipt("own result")
    arrival = Arrival.from_header(header) if header else Arrival.from_file(content, source)
    for_pacs = for_pacs and header is not None  # a result needs a study to join
    with _turns[hash(arrival.uid) % len(_turns)]:
        last = store.row("SELECT * FROM films WHERE uid = ? ORDER BY id DESC LIMIT 1", arrival.uid)
        if last and not last["replaced"] and _is_same(store, last, arrival, content):
            if for_pacs and not last["for_pacs"]:
                with store.change() as change:
                    _read_again_for_pacs(change, last["id"])
            return Receipt("duplicate", last["study"], last["id"])
        with store.change([content]) as change:
            if last:
                _replace(change, arrival.uid, for_pacs)
            revision = last["revision"] + 1 if last else 0
            return _add(change, arrival, source[:LONGEST], revision, for_pacs)


def _is_same(store: Store, film: sqlite3.Row, arrival: Arrival, content: bytes) -> bool:
    if film["facts"] != arrival.facts:
        return False
    if film["pixels"] == arrival.pixels:
        return True
    if film["syntax"] == arrival.syntax and arrival.syntax in UncompressedTransferSyntaxes:
        return False
    try:  # A PACS may forward, compressed, what the modality sent plain.
        earlier = store.path(film["file"]).read_bytes()
        return displayed(content, FULL_SIZE).image == displayed(earlier, FULL_SIZE).image
    except (FilmError, FileNotFoundError):
        return False


def _read_again_for_pacs(change: Change, film: int) -> None:
    sql = "UPDATE films SET for_pacs = 1, status = 'waiting' WHERE id = ? RETURNING study"
    for (study,) in change.run(sql, film):
        change.run("UPDATE studies SET notice = coalesce(notice, 'due') WHERE id = ?", study)


def _replace(change: Change, uid: str, for_pacs: bool) -> None:
    """Keep the earlier films, marked. What is still unsent of them may name the wrong patient."""
    sql = "UPDATE films SET replaced = 1 WHERE uid = ? RETURNING id, study"
    for film, study in change.run(sql, uid):
        if for_pacs:
            change.run("UPDATE films SET for_pacs = 0 WHERE id = ?", film)
            outbox.withdraw(change, study, film)
            if outbox.withdraw(change, study, None):
                change.run("UPDATE studies SET notice = 'due' WHERE id = ?", study)
        refresh(change, study)


def _add(change: Change, arrival: Arrival, source: str, revision: int, for_pacs: bool) -> Receipt:
    ((study,),) = change.run(
        "INSERT INTO studies (key, name, patient_id, birth_date, sex, date, accession, search, "
        "received) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (key) DO UPDATE SET received = excluded.received RETURNING id",
        *(arrival.study, *_shown(arrival), time.time()),
    )
    if revision:
        change.run(
            "UPDATE studies SET name = ?, patient_id = ?, birth_date = ?, sex = ?, date = ?, "
            "accession = ?, search = ? WHERE id = ?",
            *(*_shown(arrival), study),
        )
    if for_pacs:
        sql = "UPDATE studies SET notice = 'due' WHERE id = ? AND (notice IS NULL OR ?)"
        change.run(sql, study, revision)
    ((film,),) = change.run(
        "INSERT INTO films (study, file, source, uid, facts, pixels, syntax, view, age, revision, "
        "for_pacs) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        *(study, change.added[0], source, arrival.uid, arrival.facts, arrival.pixels),
        *(arrival.syntax, arrival.view, arrival.age, revision, for_pacs),
    )
    refresh(change, study)
    return Receipt("corrected" if revision else "new", study, film)


def _shown(arrival: Arrival) -> tuple[str, ...]:
    patient = (arrival.name, arrival.patient_id, arrival.birth_date, arrival.sex)
    return (*patient, arrival.date, arrival.accession, arrival.search)
