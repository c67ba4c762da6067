"""Recording predictions as they are made, so that a run that was killed can go on."""

import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from lunglens.model.prediction import ModelId, Prediction

log = logging.getLogger(__name__)

FORMAT = 1

Predict = Callable[[Iterable[str]], Iterator[Prediction]]


class Journal:
    """A hidden file beside the results, one line a film. It is removed once they are whole."""

    def __init__(self, path: Path, model: ModelId) -> None:
        self.path, self.model = path, model

    @classmethod
    def beside(cls, out: Path, model: ModelId) -> "Journal | None":
        """Give None for a pipe or device, or where no file can be added."""
        is_plain, out = out.is_file() or not out.exists(), out.resolve()
        is_possible = is_plain and os.access(out.parent, os.W_OK)
        return cls(out.with_name(f".{out.name}.journal"), model) if is_possible else None

    def resume(self, films: Iterable[str], predict: Predict) -> Iterator[Prediction]:
        """Give one prediction for each film: first those on record, and then the rest."""
        done: Counter[str] = Counter()
        if self.path.exists():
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
                yield prediction

    def close(self) -> None:
        self.path.unlink(missing_ok=True)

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


def _stamp(film: str) -> list[int]:
    try:
        status = Path(film).stat()
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns]
