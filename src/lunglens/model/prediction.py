"""The record that every interface gives for one input."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import msgspec

Status = Literal["ok", "unsuitable", "error"]
Side = Literal["right", "left"]
Zone = Literal["upper", "middle", "lower"]
ZONES: tuple[Zone, ...] = get_args(Zone)

NOTICE = "Research software, not a cleared medical device. It looks for pneumonia and nothing else."


@dataclass(frozen=True, slots=True)
class Region:
    """An opacity, in the input's pixels."""

    x: int
    y: int
    width: int
    height: int
    peak: tuple[int, int]
    side: Side
    """The patient's side, not the image's."""
    zone: Zone
    """Of the peak."""
    zones: tuple[Zone, ...]
    """That one, and each other of which the region spans half or more."""
    score: float


@dataclass(frozen=True, slots=True)
class ModelId:
    name: str
    hash: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """What a model makes of one input. docs/predict.md describes each field."""

    source: str
    status: Status
    reason: str | None = None
    label: str | None = None
    positive: bool | None = None
    probabilities: dict[str, float] | None = None
    positive_probability: float | None = None
    uncertain: bool = True
    doubts: tuple[str, ...] = ()
    summary: str
    caution: str | None = None
    regions: tuple[Region, ...] = ()
    lung_share: float | None = None
    side_assumed: bool | None = None
    width: int | None = None
    height: int | None = None
    model: ModelId

    def to_dict(self) -> dict[str, Any]:
        """Give the record as its JSON has it."""
        record: dict[str, Any] = _with_lists(msgspec.to_builtins(self))
        return record

    @property
    def urgency(self) -> tuple[int, float]:
        """Sorts positives first, then uncertain and unread films, then negatives."""
        rank = 0 if self.positive else 1 if self.uncertain else 2
        return rank, -(self.positive_probability or 0)


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value
