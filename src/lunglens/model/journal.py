"""Recording predictions as they are made, so that a run that was killed can go on."""

import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

from lunglens.errors import LunglensError
from lunglens.model.prediction import ModelId, Prediction

log = logging.getLogger(__name__)

FORMAT = 1

Predict = Callable[[Iterable[str]], Iterator[Prediction]]


class Journal:
    """A hidden file beside the results, one line a film. It is removed once they are whole."""

    def __init__(self, path: Path, model: ModelId) -> None:
        self.path, self.model, self.is_whole = path, model, True

    def resume(self, films: Iterable[str], predict: Predict) -> Iterator[Prediction]:
        """Give one prediction for each film: first those on record, and then the rest."""
        done: Counter[str] = Counter()
        if self.path.stat().st_size:
            wanted = Counter(films := list(films))
            for prediction in self._recorded():
                if done[prediction.source] < wanted[prediction.source]:
                    done[prediction.source] += 1
                    yield prediction
            log.info("Resuming: %d films were read before", done.total())

        def is_new(film: str) -> bool:
            if not done[film]:
                return True
            done[film] -= 1
            return False

        with self.path.open("a", encoding="ascii", buffering=1) as journal:
            journal.write("\n")  # ends a line that the kill cut short
            for prediction in predict(filter(is_new, films)):
                # An error may have been the archive's, such as a mount that was down.
                if prediction.status != "error":
                    entry = (FORMAT, _stamp(prediction.source), msgspec.to_builtins(prediction))
                    journal.write(json.dumps(entry) + "\n")
                elif not os.access(prediction.source, os.R_OK):
                    self.is_whole = False
                yield prediction

    def _recorded(self) -> Iterator[Prediction]:
        """Give the entries that this model made of files that have not changed since."""
        with self.path.open("rb") as journal:
            for line in journal:
                with suppress(ValueError, TypeError, msgspec.ValidationError):
                    version, stamp, record = json.loads(line)
                    prediction = msgspec.convert(record, Prediction)
                    expected = (FORMAT, _stamp(prediction.source), self.model)
                    if stamp and (version, stamp, prediction.model) == expected:
                        yield prediction


@contextmanager
def journalled(predict: Predict, out: Path | None, model: ModelId) -> Iterator[Predict]:
    """Hold `out` against other runs, and give a way to predict that goes on from a stopped one.

    There is no journal for a pipe or a device, or where no file can be added.
    """
    is_plain = out and (out.is_file() or not out.exists())
    if not (out and is_plain and os.access((out := out.resolve()).parent, os.W_OK)):
        yield predict
        return
    journal = Journal(out.with_name(f".{out.name}.journal"), model)
    journal.path.touch(mode=0o600)  # it may outlast results that are private
    with journal.path.open("ab") as held:
        _lock(held, out)
        yield partial(journal.resume, predict=predict)
    if journal.is_whole:
        journal.path.unlink(missing_ok=True)
    else:
        log.warning("Some paths could not be reached; the same command tries only those again")


def _lock(journal: IO[bytes], out: Path) -> None:
    """The filelock package would take a tenth of a second to load."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LunglensError(f"another run is writing {out}") from None


def _stamp(film: str) -> list[int]:
    try:
        status = Path(film).stat()
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns]
