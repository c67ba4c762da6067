"""Reading tables as spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

from lunglens.datasets.dataset import clean
from lunglens.errors import LunglensError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows of titles and notes that may stand above the header
MAX_BYTES = 500_000_000

Row = dict[str, str]
Cells = list[list[str]]


def read_table(path: Path, required: Sequence[str]) -> dict[int, Row]:
    """Give the rows below the header that names the `required` columns, by their row number."""
    if path.stat().st_size > MAX_BYTES:
        raise LunglensError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    sheets = _sheets(path) if is_workbook else _text_table(path, required)
    found = {
        name: (cells, header)
        for name, cells in sheets.items()
        if (header := _find_header(cells, required)) is not None
    }
    if not found:
        raise LunglensError(
            f"{path} has no header row with the columns {', '.join(required)}. "
            "It needs them all, under these names"
        )
    if len(found) > 1:
        raise LunglensError(f"{path} has a table on each of the sheets {list(found)}; keep one")
    return _rows(path, *found.popitem()[1])


def to_number(cell: str | None) -> float | None:
    """Read a number, with a decimal point or comma. Anything else gives None."""
    try:
        return float((cell or "").replace(",", "."))
    except ValueError:
        return None


def _find_header(cells: Cells, required: Sequence[str]) -> int | None:
    rows = enumerate(cells[:HEADER_WITHIN])
    return next((place for place, row in rows if set(map(clean, row)) >= set(required)), None)


def _rows(path: Path, cells: Cells, header: int) -> dict[int, Row]:
    columns = [clean(cell) for cell in cells[header]]
    if repeated := {name for name in columns if name and columns.count(name) > 1}:
        raise LunglensError(f"{path} has the column {min(repeated)!r} twice; rename one")
    rows = {}
    for number, row in enumerate(cells[header + 1 :], start=header + 2):
        values = [cell.strip() for cell in row]
        if any(values[len(columns) :]):
            raise LunglensError(
                f"{path}, row {number}, has more cells than the header; "
                "put quotes around a value that holds the separator"
            )
        if any(values) and row != cells[header]:
            values += [""] * (len(columns) - len(values))
            rows[number] = {
                name: value for name, value in zip(columns, values, strict=False) if name
            }
    return rows


def _text_table(path: Path, required: Sequence[str]) -> dict[str, Cells]:
    """Split by the separator under which the header appears."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LunglensError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or xlsx") from None
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    try:
        for separator in SEPARATORS:
            trial = csv.reader(top, delimiter=separator, skipinitialspace=True)
            if _find_header(list(trial), required) is not None:
                reader = csv.reader(io.StringIO(text), trial.dialect)
                return {path.name: list(reader)}
    except csv.Error as error:
        raise LunglensError(f"{path} cannot be read as CSV: {error}") from None
    return {}


def _sheets(path: Path) -> dict[str, Cells]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise LunglensError(f"{path} cannot be read as a workbook: {error}") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state too few rows
    return {
        sheet.title: [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
        for sheet in book.worksheets
    }
