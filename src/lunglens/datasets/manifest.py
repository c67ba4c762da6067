"""Data sets that a table describes, and the boxes that go with any data set."""

import logging
import math
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lunglens.datasets.dataset import SPLIT_NAMES, Dataset, PixelBox, Sample, clean
from lunglens.datasets.tables import Row, read_table, to_number
from lunglens.errors import LunglensError

log = logging.getLogger(__name__)

BOX_COLUMNS = ("x", "y", "width", "height")
# A patient column that went unrecognised would let one patient stand on both sides of a split.
PATIENT_COLUMNS = ("patient", "patient id", "patient_id", "patient-id", "patientid", "mrn")
NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
ASSISTED_COLUMN = "model_answer_shown"  # `true` in the labels that the viewer exports


def read_manifest(path: Path, label_column: str = "label") -> Dataset:
    """Read a table with `image` and `label`, and optionally `patient`, `split` and subgroups."""
    samples: dict[Path, Sample] = {}
    for number, row in read_table(path, ("image", label_column)).items():
        where = f"{path}, row {number}"
        sample = _sample(row, label_column, path.parent, where)
        if samples.setdefault(sample.path, sample) != sample:
            raise LunglensError(f"{where}, lists {row['image']} again with other values; keep one")
    marks = [clean(sample.groups.get(ASSISTED_COLUMN, "")) for sample in samples.values()]
    if count := marks.count("true"):
        log.warning("%d labels were made with the model's answer showing, which flatters it", count)
    folder = path.absolute().parent
    name = folder.name if clean(path.stem) in ("labels", "manifest") else path.stem
    return Dataset(name, folder, list(samples.values()))


def _sample(row: Row, label_column: str, folder: Path, where: str) -> Sample:
    if not row["image"]:
        raise LunglensError(f"{where}, names no image")
    if not row[label_column]:
        raise LunglensError(
            f"{where}, has a blank label for {row['image']}; fill it in or delete the row"
        )
    split = clean(row.get("split", ""))
    if split and split not in SPLIT_NAMES:
        raise LunglensError(f"{where}, has the split {split!r}; use train, val or test")
    patient = next((clean(row[name]) for name in PATIENT_COLUMNS if name in row), "")
    own_columns = {"image", label_column, "split", "mask", *PATIENT_COLUMNS}
    return Sample(
        path=locate(folder, row["image"]),
        label=clean(row[label_column]),
        patient=None if patient in NO_VALUE else patient,
        split=SPLIT_NAMES.get(split),
        groups={name: value for name, value in row.items() if value and name not in own_columns},
        mask=locate(folder, row["mask"]) if row.get("mask") else None,
    )


def locate(folder: Path, cell: str) -> Path:
    """Find the file that a table's cell names, in Windows' spelling too."""
    return Path(os.path.normpath(folder.absolute() / cell.replace("\\", "/")))


def add_boxes(dataset: Dataset, path: Path) -> Dataset:
    """Attach the boxes in a table of `image`, `x`, `y`, `width` and `height`."""
    boxes: defaultdict[Path, list[PixelBox]] = defaultdict(list)
    for number, row in read_table(path, ("image", *BOX_COLUMNS)).items():
        if any(cells := [row[name] for name in BOX_COLUMNS]):
            boxes[locate(path.parent, row["image"])].append(
                parse_box(cells, f"{path}, row {number}")
            )
    if boxes and not any(sample.path in boxes for sample in dataset.samples):
        log.warning("No box in %s is on a film of %s; they are left out", path, dataset.name)
    samples = [replace(sample, boxes=tuple(boxes[sample.path])) for sample in dataset.samples]
    return replace(dataset, samples=samples)


def parse_box(cells: list[str], where: str) -> PixelBox:
    x, y, width, height = (math.nan if n is None else n for n in map(to_number, cells))
    if width > 0 and height > 0 and math.isfinite(x + y + width + height):
        return x, y, width, height
    raise LunglensError(f"{where}: {cells} is not a box; give x, y, width and height in pixels")
