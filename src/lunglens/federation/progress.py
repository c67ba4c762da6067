"""How far a federation has come. The server saves it after each round, and resumes from it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from safetensors.numpy import load_file, save_file

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.federation.counts import Counts
from lunglens.federation.messages import Description, Design
from lunglens.files import replacing


class Round(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    sites: list[str]
    """Whose updates were averaged."""
    rolled_back: bool
    loss: float | None
    """On validation, after calibration; None where the network gave no numbers."""
    auc: float | None
    site_auc: dict[str, float | None]
    bytes_to_sites: int
    bytes_from_sites: int
    seconds: float


class Record(msgspec.Struct, kw_only=True):
    signature: str
    """Of all that decides the result."""
    sites: dict[str, Description]
    design: Design
    latest: dict[str, Counts]
    """Each site's validation counts under the present weights."""
    best: dict[str, Counts] = {}
    best_round: int = 0
    rounds: list[Round] = []


@dataclass
class Progress:
    record: Record
    weights: Floats
    best_weights: Floats

    @classmethod
    def read(cls, path: Path, signature: str) -> "Progress | None":
        if not path.exists():
            return None
        arrays = load_file(path)
        record = msgspec.json.decode(arrays["record"].tobytes(), type=Record)
        if record.signature != signature:
            raise LunglensError(
                "--out holds an unfinished federation with other data or settings. Repeat that "
                "run's command to resume it, or choose another --out"
            )
        return cls(record, arrays["weights"], arrays["best"])

    def write(self, path: Path) -> None:
        record = np.frombuffer(msgspec.json.encode(self.record), np.uint8)
        with replacing(path) as scratch:
            save_file(
                {"record": record, "weights": self.weights, "best": self.best_weights}, scratch
            )
