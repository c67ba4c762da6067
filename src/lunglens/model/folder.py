"""The model folder's format: its files, and `model.json`."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from lunglens.errors import LunglensError
from lunglens.files import replacing
from lunglens.model.calibration import Calibration
from lunglens.model.preprocessing import Preprocessing, Preprocessor
from lunglens.model.runtime import Graph

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"

SPEC = "model.json"
ANATOMY = "anatomy.onnx"
SEGMENTER = "segmenter.onnx"
SUPPRESSOR = "suppressor.onnx"
FEATURES = "features.onnx"
HEAD = "head.onnx"
GRADIENT = "gradient.onnx"
ATTENTION = "attention.onnx"
CARD = "card.md"
SEARCH = "search.csv"
WEIGHTS = "weights.safetensors"
TRAINED_ON = "trained.fingerprints"
CALIBRATED_ON = "calibrated.fingerprints"

HeadKind = Literal["linear", "smooth", "stepped"]


class DataUsed(msgspec.Struct, frozen=True):
    """A data set's name, and how many of its films each class gave."""

    name: str
    films: dict[str, int]


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """All that `model.json` holds."""

    format: int = FORMAT
    name: str
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    preprocessing: Preprocessing
    head: HeadKind
    """`linear` in pooled features; `smooth` has a gradient (an SVM); `stepped` none (a forest)."""
    calibration: Calibration
    ages: tuple[float, float] | None = None
    """The youngest and oldest validated patient, in whole years, where the data said."""
    trained_on: tuple[DataUsed, ...] = ()
    validated_on: tuple[DataUsed, ...] = ()
    recipe: dict[str, Any] = {}
    chosen: str | None = None
    """What the recipe's search settled on, if it has one."""
    holds_features: bool = False
    """Whether the head keeps training films' own features, as support vectors or neighbours."""

    def __post_init__(self) -> None:
        if not (self.positive and set(self.positive) < set(self.classes)):
            raise ValueError("`positive` must name some of the classes, but not all")
        if len(self.calibration.offsets) != len(self.classes):
            raise ValueError("the calibration needs one offset a class")


class _Version(msgspec.Struct):
    format: int


def read_spec(folder: Path) -> ModelSpec:
    content = read_file(folder, SPEC)
    try:
        if (version := msgspec.json.decode(content, type=_Version).format) != FORMAT:
            raise LunglensError(
                f"{folder} has model format {version}, and this lunglens reads format {FORMAT}; "
                "upgrade lunglens"
            )
        return msgspec.json.decode(content, type=ModelSpec)
    except msgspec.DecodeError as error:
        raise LunglensError(f"{folder / SPEC} is damaged: {error}") from None


def write_spec(folder: Path, spec: ModelSpec) -> None:
    """Write `model.json`. It goes last, since it marks the folder as finished."""
    with replacing(folder / SPEC) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(spec)) + b"\n")


def read_preprocessor(folder: Path, settings: Preprocessing) -> Preprocessor:
    return Preprocessor(
        settings,
        read_graph(folder, ANATOMY),
        read_graph(folder, SEGMENTER) if settings.segmenter else None,
        read_graph(folder, SUPPRESSOR) if "ribs" in settings.filters else None,
    )


def read_graph(folder: Path, name: str) -> Graph:
    content = read_file(folder, name)
    try:
        return Graph(content)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise LunglensError(f"{folder / name} cannot be loaded: {error}") from error


def read_file(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise LunglensError(
            f"{folder} is not a finished model folder: {name}: {error.strerror}"
        ) from None


def check_free(folder: Path, ours: str | None = None) -> None:
    """Refuse to write a model over another, or among files that an earlier run did not mark."""
    if (folder / SPEC).exists():
        raise LunglensError(f"{folder} already holds a finished model; choose another --out")
    is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if is_taken and not (ours and (folder / ours).exists()):
        raise LunglensError(f"{folder} is not an empty folder; choose another --out")
