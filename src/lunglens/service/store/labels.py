"""The labels that readers confirm, and their export as a data set."""

import csv
import io
import sqlite3
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

from lunglens.datasets.manifest import ASSISTED_COLUMN
from lunglens.files import safe_name
from lunglens.reports.records import csv_cell
from lunglens.service.store.folder import Store
from lunglens.service.store.worklist import refresh

CONFIRMED = """
SELECT films.id, file, source, syntax, label, patient_id, age, view
FROM films CROSS JOIN studies ON studies.id = study
WHERE label IS NOT NULL AND NOT replaced ORDER BY films.id
"""


def set_label(store: Store, film: int, label: str | None) -> None:
    with store.change() as change:
        sql = "UPDATE films SET label = ? WHERE id = ? RETURNING study"
        for (study,) in change.run(sql, label, film):
            refresh(change, study)


def confirmed(store: Store) -> list[sqlite3.Row]:
    return store.rows(CONFIRMED)


def manifest(films: Iterable[sqlite3.Row], image: Callable[[sqlite3.Row], str]) -> str:
    rows = csv.writer(text := io.StringIO())
    rows.writerow(("image", "label", "patient", "age", "view", ASSISTED_COLUMN))
    for film in films:
        age = None if film["age"] is None else round(film["age"], 3)
        cells = (image(film), film["label"], film["patient_id"], age, film["view"], True)
        rows.writerow(map(csv_cell, cells))
    return text.getvalue()


def archive(store: Store, films: list[sqlite3.Row]) -> Iterator[bytes]:
    """Stream a zip file of `labels.csv` and its films, holding one film at a time."""
    pipe, packed = _Pipe(), []
    with zipfile.ZipFile(pipe, "w") as package:
        for film in films:
            try:
                package.writestr(_packed_name(film), store.path(film["file"]).read_bytes())
            except FileNotFoundError:  # deleted meanwhile
                continue
            packed.append(film)
            yield pipe.drain()
        package.writestr("labels.csv", manifest(packed, _packed_name))
    yield pipe.drain()


def _packed_name(film: sqlite3.Row) -> str:
    suffix = "dcm" if film["syntax"] else safe_name(PurePosixPath(film["source"]).suffix[1:6])
    return f"films/{film['id']:06}.{suffix}".rstrip(".")


class _Pipe(io.RawIOBase):
    """A file that cannot seek, so that zipfile writes straight on."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(piece))
        return len(piece)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
