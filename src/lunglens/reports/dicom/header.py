"""Reading a DICOM object for what a result must know of it: whose it is, and which."""

import hashlib
import io
import warnings
import zlib
from dataclasses import dataclass
from typing import IO

from pydicom import Dataset, config, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble

from lunglens.images.radiograph import MAX_BYTES
from lunglens.images.reading import FIRST_DICOM_GROUPS

# A resend that differs in one of these is a correction: it is another patient's or study's,
# or the model may read it otherwise.
FACTS = (
    *("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("PatientAge", "Modality", "BodyPartExamined", "ViewPosition", "PatientOrientation"),
    *("PhotometricInterpretation", "Rows", "Columns"),
)


@dataclass(frozen=True, slots=True)
class Header:
    tags: Dataset
    """All but the pixels."""
    pixels: str
    """A hash of the pixel data as it is stored."""

    def text(self, keyword: str) -> str:
        """Give a tag's value; empty where it is absent or damaged."""
        try:
            return str(self.tags.get(keyword) or "").strip()
        except Exception:  # noqa: BLE001 (pydicom parses a value only now, and raises any kind)
            return ""

    @property
    def instance(self) -> str:
        return self.text("SOPInstanceUID") or derived_uid(self.pixels, self.facts)

    @property
    def study(self) -> str:
        return self.text("StudyInstanceUID") or derived_uid(self.instance, "study")

    @property
    def syntax(self) -> str:
        return str(self.tags.file_meta.get("TransferSyntaxUID", ""))

    @property
    def facts(self) -> str:
        return hashlib.sha256(repr([self.text(name) for name in FACTS]).encode()).hexdigest()


def read_header(content: bytes) -> Header | None:
    """Give None for what is no DICOM, or is too damaged to tell which object it is."""
    if content[128:132] != b"DICM" and not content.startswith(FIRST_DICOM_GROUPS):
        return None
    try:
        if _inflates_too_far(io.BytesIO(content)):
            return None
        tags = dcmread(io.BytesIO(content), force=True)
        if not tags:  # pydicom gives nothing of a file whose compressed pixels are cut off
            tags = dcmread(io.BytesIO(content), force=True, stop_before_pixels=True)
        pixels = tags.pop("PixelData").value if "PixelData" in tags else None
    except Exception:  # noqa: BLE001 (damaged data raises every kind of error)
        return None
    tags.buffer = None  # or it would keep the whole file in memory
    header = Header(tags, hashlib.sha256(pixels or b"").hexdigest())
    return header if header.text("SOPInstanceUID") or header.text("StudyInstanceUID") else None


def _inflates_too_far(file: IO[bytes]) -> bool:
    """pydicom inflates a deflated file (PS3.5 A.5) in one piece, whatever its size."""
    read_preamble(file, force=True)  # type: ignore[arg-type]
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)  # type: ignore[arg-type]
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return False
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while size <= MAX_BYTES and (piece := file.read(2**14)):
        size += len(inflater.decompress(piece))
    return size > MAX_BYTES


def derived_uid(*parts: object) -> uid.UID:
    """Make the same UID of the same parts every time, in the 2.25 tree (PS3.5 B.2)."""
    digest = hashlib.sha256(repr(tuple(map(str, parts))).encode()).digest()
    return uid.UID(f"2.25.{int.from_bytes(digest[:16])}")


def silence_tag_warnings() -> None:
    """pydicom warns of a malformed tag by quoting it, and it may be a patient's."""
    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
