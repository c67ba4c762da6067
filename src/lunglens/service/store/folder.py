"""The data folder. Rows and their files change together, whenever the power goes.

A file on its way in or out waits in the staging folder while the rows are committed. It then goes
to `files/` if a row names it, and is deleted if none does. A start does the same for what a crash
left there.
"""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from lunglens.errors import LunglensError
from lunglens.service.store.schema import migrate

DATABASE = "worklist.sqlite"
PRAGMAS = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
"""
IS_NAMED = "SELECT 1 FROM films WHERE file = :name UNION SELECT 1 FROM outbox WHERE file = :name"


class StorageError(LunglensError):
    """The disk is full, or cannot be written. Nothing was changed."""


@dataclass(frozen=True, slots=True)
class Change:
    """One transaction."""

    database: sqlite3.Connection
    added: list[str]
    """The names of the new files, for rows to take."""
    dropped: list[str]
    """Add the name of each file whose row is deleted."""

    def run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.database.execute(sql, values).fetchall()


class Store:
    """A data folder, held by this process alone. Many threads may share it."""

    def __init__(self, folder: Path, keep_free: int = 0) -> None:
        self.folder, self.keep_free = folder.absolute(), keep_free
        _make_private(self.folder)
        self._files, self._staging = self.folder / "files", self.folder / ".lunglens-staging"
        self._owner = FileLock(self.folder / ".lunglens-lock", thread_local=False, mode=0o600)
        try:
            self._owner.acquire(blocking=False)
        except Timeout:
            raise LunglensError(f"another lunglens is serving from {folder}") from None
        for part in (self._files, self._staging):
            part.mkdir(0o700, exist_ok=True)
        self._lock = threading.Condition()
        try:
            self._database = _connect(self.folder / DATABASE)
        except sqlite3.Error as error:
            raise LunglensError(f"{folder / DATABASE} cannot be opened: {error}") from None
        self._settle([path.name for path in self._staging.iterdir()])

    def close(self) -> None:
        with self._lock:
            self._database.close()
        self._owner.release()

    def path(self, name: str) -> Path:
        return self._files / name

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def wait_for_change(self, seconds: float) -> None:
        with self._lock:
            self._lock.wait(seconds)

    @contextmanager
    def change(self, contents: Sequence[bytes] = (), reserve: float = 1) -> Iterator[Change]:
        """Commit rows and new files durably. The files must leave `reserve` of `keep_free`."""
        if contents and self.free_bytes() - sum(map(len, contents)) < reserve * self.keep_free:
            raise StorageError("the disk is full")
        change = Change(self._database, [secrets.token_hex(16) for _ in contents], [])
        try:
            self._stage(change.added, contents)
            with self._lock:
                try:
                    with self._database:
                        yield change
                        self._withdraw(change.dropped)
                finally:
                    self._settle(change.added + change.dropped)
                self._lock.notify_all()
        except (OSError, sqlite3.OperationalError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise StorageError(f"the data folder cannot be written: {cause}") from error

    def erase_history(self) -> None:
        """Empty the write-ahead log, which still holds the text of deleted rows."""
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def _stage(self, names: list[str], contents: Sequence[bytes]) -> None:
        try:
            for name, content in zip(names, contents, strict=True):
                with (self._staging / name).open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if names:
                _sync_folder(self._staging)
        except OSError:
            for name in names:
                (self._staging / name).unlink(missing_ok=True)
            raise

    def _withdraw(self, names: list[str]) -> None:
        for name in names:
            if self.path(name).exists():
                self.path(name).rename(self._staging / name)
        if names:
            _sync_folder(self._staging)

    def _settle(self, names: Iterable[str]) -> None:
        for name in names:
            staged = self._staging / name
            if not self._database.execute(IS_NAMED, {"name": name}).fetchall():
                staged.unlink(missing_ok=True)
            elif staged.exists():
                staged.rename(self.path(name))


def _connect(path: Path) -> sqlite3.Connection:
    path.touch(0o600)
    database = sqlite3.connect(path, check_same_thread=False, isolation_level="IMMEDIATE")
    database.row_factory = sqlite3.Row
    database.executescript(PRAGMAS)
    migrate(database)
    return database


def _make_private(folder: Path) -> None:
    """Close the folder to other users, unless it is one that they may be using, such as /tmp."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()} - {"lost+found"}
    if os.name == "posix" and folder.stat().st_mode & 0o077:
        if names and DATABASE not in names:
            raise LunglensError(
                f"{folder} holds other files and is open to other users; "
                "give --data-dir a folder of its own"
            )
        folder.chmod(0o700)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder, and journals its entries
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
