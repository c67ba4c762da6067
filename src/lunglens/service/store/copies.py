"""Finding the stored copies of a film that comes again."""

import sqlite3

from pydicom.uid import UncompressedTransferSyntaxes

from lunglens.errors import FilmError
from lunglens.service.pictures import displayed
from lunglens.service.store.arrival import Arrival
from lunglens.service.store.folder import Store

FULL_SIZE = 2**16  # DICOM's longest side
MOST_COPIES = 8  # each may have to be decoded
UNDER_ONE_UID = """
SELECT films.*, json_extract(key, '$[0]') = json_extract(?, '$[0]') OR pixels = ? AS is_copy
FROM films CROSS JOIN studies ON studies.id = study
WHERE uid = ? ORDER BY is_copy DESC, replaced, films.id DESC LIMIT ?
"""


def copies_of(store: Store, arrival: Arrival, content: bytes) -> list[sqlite3.Row]:
    """Give the films with its UID, and with its study's UID or its pixels.

    The UID alone is not enough: a faulty device or anonymiser gives one to many films.
    """
    films = store.rows(UNDER_ONE_UID, arrival.study, arrival.pixels, arrival.uid, MOST_COPIES)
    return [
        film
        for film in films
        if film["is_copy"] or (film["syntax"] != arrival.syntax and _alike(store, film, content))
    ]


def is_same(store: Store, film: sqlite3.Row, arrival: Arrival, content: bytes) -> bool:
    if film["facts"] != arrival.facts:
        return False
    if film["pixels"] == arrival.pixels:
        return True
    if film["syntax"] == arrival.syntax and arrival.syntax in UncompressedTransferSyntaxes:
        return False
    return _alike(store, film, content)


def _alike(store: Store, film: sqlite3.Row, content: bytes) -> bool:
    """A PACS may forward, compressed, what the modality sent plain."""
    try:
        earlier = store.path(film["file"]).read_bytes()
        return displayed(content, FULL_SIZE).image == displayed(earlier, FULL_SIZE).image
    except (FilmError, FileNotFoundError):
        return False
