"""Writing predictions one at a time, as a table, JSON, JSON lines or CSV."""

import csv
import json
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any, TextIO

import msgspec

from lunglens.model.prediction import NOTICE, Prediction
from lunglens.model.wording import caution

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Writer = Callable[[Prediction], object]


def jsonl_writer(out: TextIO, classes: Sequence[str]) -> Writer:
    return lambda prediction: out.write(_as_json(prediction) + "\n")


def json_writer(out: TextIO, classes: Sequence[str]) -> Writer:
    """Write an array, one record a line. `ENDINGS` closes it."""
    out.write("[")
    leads = chain(["\n"], repeat(",\n"))
    return lambda prediction: out.write(next(leads) + _as_json(prediction))


def _as_json(prediction: Prediction) -> str:
    return json.dumps(msgspec.to_builtins(prediction))


def csv_writer(
    out: TextIO, classes: Sequence[str], extra: Sequence[str] = ()
) -> Callable[..., None]:
    """Write one row a film. The writer takes the cells of any `extra` columns after the record."""
    plain = ["source", "status", "reason", "label", "uncertain", "summary", "lung_share"]
    plain += ["caution"] if caution(classes) else []
    chances = [f"probability_{name}" for name in classes]
    rows = csv.writer(out, lineterminator="\n")
    rows.writerow([*plain, *chances, "doubts", "regions", "model", "model_hash", *extra])

    def write(prediction: Prediction, *more: str) -> None:
        cells = [
            *(getattr(prediction, name) for name in plain),
            *((prediction.probabilities or {}).get(name) for name in classes),
            "; ".join(prediction.doubts),
            msgspec.json.encode(prediction.regions).decode(),
            prediction.model.name,
            prediction.model.hash,
            *more,
        ]
        rows.writerow(map(csv_cell, cells))

    return write


def table_writer(out: TextIO, classes: Sequence[str]) -> Writer:
    """Write aligned lines as they come; a drawn table would have to wait for the last film."""
    width = max(map(len, (*classes, "unsuitable"))) + 1
    out.write(f"{'Result':{width}}  Pneumonia  Film\n")

    def write(prediction: Prediction) -> None:
        chance = prediction.positive_probability
        result = (
            prediction.label + "?" * prediction.uncertain if prediction.label else prediction.status
        )
        out.write(f"{result:{width}}  {percent(chance):>9}  {printable(prediction.source)}\n")
        for line in (prediction.summary, *(f"Doubt: {doubt}." for doubt in prediction.doubts)):
            out.write(f"{'':{width + 13}}{printable(line)}\n")

    return write


WRITERS: dict[str, Callable[[TextIO, Sequence[str]], Writer]] = {
    "table": table_writer,
    "json": json_writer,
    "jsonl": jsonl_writer,
    "csv": csv_writer,
}
ENDINGS = {"table": f"\n{NOTICE}\n", "json": "\n]\n"}


def percent(chance: float | None) -> str:
    """Round a probability, but never to certainty."""
    if chance is None:
        return "-"
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


def printable(text: str) -> str:
    """Escape what a terminal would act on, as a file's name may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def csv_cell(value: Any) -> Any:
    """Keep text from running as a spreadsheet formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
