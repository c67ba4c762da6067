"""Results that the destination has not yet taken."""

import sqlite3
import time

from lunglens.service.store.folder import Change, Store

LONGEST_PAUSE = 600  # seconds between tries of an object that is refused
OVERDUE = 120  # seconds after a study's latest film


def queue(change: Change, study: int, film: int | None) -> None:
    """Queue the change's new files."""
    for name in change.added:
        change.run("INSERT INTO outbox (study, film, file) VALUES (?, ?, ?)", study, film, name)


def withdraw(change: Change, study: int, film: int | None) -> bool:
    """Drop what is unsent of a film's result, or of the study's notice. Tell if there was any."""
    rows = change.run(
        "DELETE FROM outbox WHERE study = ? AND film IS ? RETURNING file", study, film
    )
    change.dropped.extend(name for (name,) in rows)
    return bool(rows)


def next_due(store: Store) -> sqlite3.Row | None:
    return store.row("SELECT * FROM outbox WHERE due <= ? ORDER BY due, id LIMIT 1", time.time())


def is_overdue(store: Store) -> bool:
    """Tell whether the oldest unsent object should long have gone."""
    oldest = store.row(
        "SELECT received FROM outbox CROSS JOIN studies ON studies.id = study "
        "ORDER BY outbox.id LIMIT 1"
    )
    return oldest is not None and oldest["received"] < time.time() - OVERDUE


def delivered(store: Store, item: sqlite3.Row) -> None:
    with store.change() as change:
        change.run("DELETE FROM outbox WHERE id = ?", item["id"])
        change.run("UPDATE studies SET version = version + 1 WHERE id = ?", item["study"])
        change.dropped.append(item["file"])


def put_off(store: Store, item: sqlite3.Row) -> None:
    """Try a refused object again later, so that it holds up no other."""
    due = time.time() + min(2 ** min(item["refusals"], 20), LONGEST_PAUSE)
    with store.change() as change:
        sql = "UPDATE outbox SET refusals = refusals + 1, due = ? WHERE id = ?"
        change.run(sql, due, item["id"])
