"""The worklist: its order, its pages, and one study's films."""

import json
import sqlite3
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal, get_args

from lunglens.model.wording import caution
from lunglens.service.store import outbox
from lunglens.service.store.folder import Change, Store

Group = Literal["positive", "uncertain", "negative"]
GROUPS: tuple[Group, ...] = get_args(Group)  # by the rank in `Prediction.urgency`
SPAN = 10**12  # of places for one rank, within which the newest study comes first
MOST_WORDS = 8

FILM = "films.id AS film, source, view, status, record, label, revision, replaced"
STUDIES = f"SELECT studies.*, {FILM} FROM studies CROSS JOIN films ON films.id = lead"


@dataclass(frozen=True, slots=True)
class Film:
    id: int
    source: str
    view: str
    status: Literal["waiting", "ok", "unsuitable", "error"]
    record: dict[str, Any] | None
    confirmed_label: str | None
    label_caution: str | None
    corrected: bool
    replaced: bool


@dataclass(frozen=True, slots=True)
class Study:
    id: int
    name: str
    patient_id: str
    birth_date: str
    sex: str
    date: str
    accession: str
    received: float
    group: Group
    lead: Film
    film_count: int
    corrected: bool
    version: int


@dataclass(frozen=True, slots=True)
class Page:
    studies: list[Study]
    next: int | None
    counts: dict[Group, int]
    overdue: bool
    """Whether results have long waited for the PACS."""


@dataclass(frozen=True, slots=True)
class OpenStudy:
    study: Study
    films: list[Film]
    unsent: int


def searchable(text: str) -> str:
    """Spell text so that neither letter case nor accents hide a name."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(" " if c in "^," else c for c in letters if not unicodedata.combining(c))


def refresh(change: Change, study: int) -> None:
    """Let the study's worst frontal film lead. One that could not be read may be the worst."""
    (lead,) = change.run(
        "SELECT id, rank, label, replaced FROM films WHERE study = ? "
        "ORDER BY replaced, status = 'unsuitable', rank, chance DESC, id LIMIT 1",
        study,
    )
    # A replaced film may be another patient's, so a study that has no other counts as unread.
    rank = GROUPS.index("uncertain") if lead["replaced"] else lead["rank"]
    ((count, newest, corrected),) = change.run(
        "SELECT count(*), max(id), max(revision > 0) FROM films WHERE study = ?", study
    )
    change.run(
        "UPDATE studies SET lead = ?, rank = ?, place = ?, confirmed = ?, films = ?, "
        "corrected = ?, version = version + 1 WHERE id = ?",
        *(lead["id"], rank, (rank + 1) * SPAN - newest, lead["label"] is not None),
        *(count, corrected, study),
    )


def page(
    store: Store, search: str, group: Group | None, unconfirmed: bool, after: int, limit: int
) -> Page:
    """Give the studies that follow the place `after`. The counts ignore the search."""
    first, last = (GROUPS.index(group),) * 2 if group else (0, len(GROUPS) - 1)
    words = searchable(search).split()[:MOST_WORDS]
    wanted = "NOT confirmed" if unconfirmed else "1"
    rows = store.rows(
        f"{STUDIES} WHERE place > ? AND place < ? AND {wanted}"
        f"{' AND instr(search, ?)' * len(words)} ORDER BY place LIMIT ?",
        *(max(after, first * SPAN), (last + 1) * SPAN, *words, limit + 1),
    )
    tally = store.rows(f"SELECT rank, sum(studies) FROM tally WHERE {wanted} GROUP BY rank")
    return Page(
        [_study(row) for row in rows[:limit]],
        rows[limit - 1]["place"] if len(rows) > limit else None,
        {GROUPS[rank]: count for rank, count in tally},
        outbox.is_overdue(store),
    )


def open_study(store: Store, study: int) -> OpenStudy | None:
    if (row := store.row(f"{STUDIES} WHERE studies.id = ?", study)) is None:
        return None
    films = store.rows(f"SELECT {FILM} FROM films WHERE study = ? ORDER BY id", study)
    ((unsent,),) = store.rows("SELECT count(*) FROM outbox WHERE study = ?", study)
    return OpenStudy(_study(row), list(map(_film, films)), unsent)


def _study(row: sqlite3.Row) -> Study:
    plain = ("id", "name", "patient_id", "birth_date", "sex", "date", "accession", "received")
    return Study(
        **{name: row[name] for name in plain},
        group=GROUPS[row["rank"]],
        lead=_film(row),
        film_count=row["films"],
        corrected=bool(row["corrected"]),
        version=row["version"],
    )


def _film(row: sqlite3.Row) -> Film:
    return Film(
        id=row["film"],
        source=row["source"],
        view=row["view"],
        status=row["status"],
        record=json.loads(row["record"] or "null"),
        confirmed_label=row["label"],
        label_caution=caution([row["label"]]),
        corrected=row["revision"] > 0,
        replaced=bool(row["replaced"]),
    )
