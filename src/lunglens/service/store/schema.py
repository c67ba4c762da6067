"""The database's tables. A released migration is never edited: a change is a new one."""

import sqlite3

from lunglens.errors import LunglensError

FIRST = """
CREATE TABLE studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, since the audit log cites it
    key TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    patient_id TEXT NOT NULL,
    birth_date TEXT NOT NULL,
    sex TEXT NOT NULL,
    date TEXT NOT NULL,
    accession TEXT NOT NULL,
    search TEXT NOT NULL,
    received REAL NOT NULL,  -- of its latest film
    notice TEXT,  -- "not analysed": 'due' until it is decided, 'made' once it is queued
    -- These follow from its films, and are kept here so that a page is one walk of an index.
    lead INTEGER,
    rank INTEGER NOT NULL DEFAULT 1,
    place INTEGER,
    confirmed INTEGER NOT NULL DEFAULT 0,
    films INTEGER NOT NULL DEFAULT 0,
    corrected INTEGER NOT NULL DEFAULT 0,
    version INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX studies_in_order ON studies (place, search);
CREATE INDEX studies_unconfirmed ON studies (place, search) WHERE NOT confirmed;
CREATE INDEX studies_by_age ON studies (received);
CREATE INDEX studies_due ON studies (received) WHERE notice = 'due';

CREATE TABLE films (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    file TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    uid TEXT NOT NULL,
    facts TEXT NOT NULL,
    pixels TEXT NOT NULL,
    syntax TEXT NOT NULL,
    view TEXT NOT NULL,
    age REAL,
    revision INTEGER NOT NULL,  -- how many other films came under this UID before
    replaced INTEGER NOT NULL DEFAULT 0,
    for_pacs INTEGER NOT NULL,  -- whether the destination is owed an answer
    status TEXT NOT NULL DEFAULT 'waiting',
    rank INTEGER NOT NULL DEFAULT 1,
    chance REAL,
    label TEXT,  -- the reader's, never the model's
    record TEXT,
    layers TEXT
);
CREATE INDEX films_by_study ON films (study);
CREATE INDEX films_by_uid ON films (uid);
CREATE INDEX films_waiting ON films (id) WHERE status = 'waiting';
CREATE INDEX films_labelled ON films (id) WHERE label IS NOT NULL;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    film INTEGER,  -- NULL for a notice on the whole study
    file TEXT NOT NULL UNIQUE,
    refusals INTEGER NOT NULL DEFAULT 0,
    due REAL NOT NULL DEFAULT 0
);
CREATE INDEX outbox_by_study ON outbox (study);
CREATE INDEX outbox_in_order ON outbox (due);

CREATE TABLE settings (name TEXT PRIMARY KEY, value);

-- COUNT(*) would grow with the worklist.
CREATE TABLE tally (rank INTEGER, confirmed INTEGER, studies INTEGER NOT NULL DEFAULT 0);
INSERT INTO tally (rank, confirmed) VALUES (0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1);
CREATE TRIGGER tally_insert AFTER INSERT ON studies BEGIN
    UPDATE tally SET studies = studies + 1 WHERE (rank, confirmed) = (new.rank, new.confirmed);
END;
CREATE TRIGGER tally_update AFTER UPDATE OF rank, confirmed ON studies BEGIN
    UPDATE tally SET studies = studies - 1 WHERE (rank, confirmed) = (old.rank, old.confirmed);
    UPDATE tally SET studies = studies + 1 WHERE (rank, confirmed) = (new.rank, new.confirmed);
END;
CREATE TRIGGER tally_delete AFTER DELETE ON studies BEGIN
    UPDATE tally SET studies = studies - 1 WHERE (rank, confirmed) = (old.rank, old.confirmed);
END;
"""

MIGRATIONS = [FIRST]


def migrate(database: sqlite3.Connection) -> None:
    """Bring a database to the newest version, each step whole or not at all."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise LunglensError(
            f"the worklist has format {version}, and this lunglens reads up to format "
            f"{len(MIGRATIONS)}; upgrade lunglens"
        )
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
