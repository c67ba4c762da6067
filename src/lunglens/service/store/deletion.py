"""Deleting studies, by hand or when the retention period ends."""

import time

from lunglens.service.logs import audit
from lunglens.service.store.folder import Change, Store

DAY = 86_400
AT_ONCE = 100  # studies; the worklist is locked meanwhile
# A study that the destination is still owed an answer for outlives the period.
EXPIRED = """
SELECT id FROM studies WHERE received < ? AND notice IS NOT 'due'
AND NOT EXISTS (SELECT 1 FROM outbox WHERE study = studies.id)
AND NOT EXISTS (SELECT 1 FROM films WHERE study = studies.id AND status = 'waiting' AND for_pacs)
LIMIT ?
"""


def delete_study(store: Store, study: int, who: str) -> bool:
    """Delete a study with its films, labels and unsent results. Tell whether it existed."""
    with store.change() as change:
        existed = _delete(change, study)
    if existed:
        _finish(store, [study], who)
    return existed


def retention_days(store: Store) -> int:
    """Give the days that a study is kept after its latest film arrived; 0 for no limit."""
    row = store.row("SELECT value FROM settings WHERE name = 'retention_days'")
    return int(row[0]) if row else 0


def set_retention(store: Store, days: int, who: str) -> None:
    if days != retention_days(store):
        with store.change() as change:
            change.run("REPLACE INTO settings VALUES ('retention_days', ?)", days)
        audit.info("retention set to %d days by %s", days, who)


def delete_expired(store: Store) -> bool:
    days = retention_days(store)
    query = (EXPIRED, time.time() - days * DAY, AT_ONCE)
    if not (days and store.rows(*query)):
        return False
    with store.change() as change:  # asked again, now that no film can arrive
        studies = [study for (study,) in change.run(*query) if _delete(change, study)]
    _finish(store, studies, "retention")
    return True


def _delete(change: Change, study: int) -> bool:
    for table in ("films", "outbox"):
        files = change.run(f"SELECT file FROM {table} WHERE study = ?", study)
        change.dropped.extend(name for (name,) in files)
    return bool(change.run("DELETE FROM studies WHERE id = ? RETURNING id", study))


def _finish(store: Store, studies: list[int], who: str) -> None:
    for study in studies:
        audit.info("study %d deleted by %s", study, who)
    store.erase_history()
