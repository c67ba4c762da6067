"""Taking in a file: once, and on disk before anyone is told so."""

import sqlite3
import threading
import time
from dataclasses import dataclass
from typing import Literal

from lunglens.images.dicom_tags import is_own_result
from lunglens.reports.dicom.header import read_header
from lunglens.service.store import outbox
from lunglens.service.store.arrival import LONGEST, Arrival
from lunglens.service.store.copies import copies_of, is_same
from lunglens.service.store.folder import Change, Store
from lunglens.service.store.worklist import refresh

_turns = [threading.Lock() for _ in range(64)]  # two senders of one film take turns


@dataclass(frozen=True, slots=True)
class Receipt:
    outcome: Literal["new", "duplicate", "corrected", "own result", "skipped"]
    study: int | None = None
    film: int | None = None


def receive(
    store: Store, content: bytes, source: str, for_pacs: bool = False, by_dicom: bool = False
) -> Receipt:
    """Put a file on the worklist, to be read. `for_pacs` has its result sent.

    An upload may be an old or anonymised export, so it corrects no film that the PACS is owed an
    answer for, and only what comes `by_dicom` can take a correction back.
    """
    header = read_header(content)
    if header and is_own_result(header.tags):
        return Receipt("own result")
    arrival = Arrival.from_header(header) if header else Arrival.from_file(content, source)
    for_pacs = for_pacs and header is not None  # a result needs a study to join
    with _turns[hash(arrival.uid) % len(_turns)]:
        copies = copies_of(store, arrival, content)
        current = [film for film in copies if not film["replaced"]]
        own_kind = [film for film in current if film["for_pacs"] == for_pacs]
        for film in (own_kind or current) if by_dicom else copies:
            if is_same(store, film, arrival, content):
                if for_pacs and not film["for_pacs"]:
                    with store.change() as change:
                        _read_again_for_pacs(change, film)
                return Receipt("duplicate", film["study"], film["id"])
        # With no current copy, it may be a correction whose study was deleted.
        earlier = [film["revision"] for film in (own_kind if current else copies)]
        with store.change([content]) as change:
            for film in current if for_pacs else own_kind:
                _replace(change, film)
            revision = max(earlier, default=-1) + 1
            return _add(change, arrival, source[:LONGEST], revision, for_pacs)


def _owe_answer(change: Change, study: int, anew: bool = False) -> None:
    """Once the study is quiet it gets a notice, if it has no readable film and had none yet."""
    change.run(
        "UPDATE studies SET notice = 'due', received = ? "
        "WHERE id = ? AND (notice IS NOT 'made' OR ?)",
        *(time.time(), study, anew),
    )


def _read_again_for_pacs(change: Change, film: sqlite3.Row) -> None:
    change.run("UPDATE films SET for_pacs = 1, status = 'waiting' WHERE id = ?", film["id"])
    _owe_answer(change, film["study"])


def _replace(change: Change, film: sqlite3.Row) -> None:
    """Keep an earlier copy, marked. What is still unsent of it may name the wrong patient."""
    sql = "UPDATE films SET replaced = 1, for_pacs = 0 WHERE id = ? RETURNING study"
    for (study,) in change.run(sql, film["id"]):  # none, if it was deleted meanwhile
        if film["for_pacs"]:
            outbox.withdraw(change, study, film["id"])
            _owe_answer(change, study, anew=outbox.withdraw(change, study, None))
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
        _owe_answer(change, study, anew=revision > 0)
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
