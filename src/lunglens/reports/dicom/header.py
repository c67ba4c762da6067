"""Reading a DICOM object for what a result must know of it: whose it is, and which."""

import hashlib
import io
import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from pydicom import DataElement, Dataset, FileDataset, config, dcmread, uid
from pydicom.datadict import dictionary_VR
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue

from lunglens.images.radiograph import MAX_BYTES
from lunglens.images.reading import FIRST_DICOM_GROUPS

# A resend that differs in one of these is a correction: it is another patient's or study's,
# or the model may read it otherwise.
FACTS = (
    *("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("PatientAge", "Modality", "BodyPartExamined", "ViewPosition", "PatientOrientation"),
    *("PhotometricInterpretation", "Rows", "Columns"),
)
NAMES = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyID"),
    *("StudyDescription", "ReferringPhysicianName"),
)
LAST_IDENTIFYING_GROUP = 0x0020


@dataclass(frozen=True, slots=True)
class Header:
    tags: Dataset
    """All but the pixels."""
    pixels: str
    """A hash of the pixel data as it is stored."""
    names: Dataset
    """What `names_as_stored` gives."""

    def text(self, keyword: str) -> str:
        """Give a tag's value; empty where it is absent or damaged."""
        try:
            value = self.tags.get(keyword) or ""
            return "\\".join(map(str, value if isinstance(value, MultiValue) else [value])).strip()
        except Exception:  # noqa: BLE001 (pydicom parses a value only now, and raises any kind)
            return ""

    @property
    def instance(self) -> str:
        return self.text("SOPInstanceUID") or derived_uid(self.pixels, self.facts)

    @property
    def study(self) -> str:
        return self.text("StudyInstanceUID") or derived_uid(self.instance, "study")

    @property
    def study_key(self) -> tuple[str, str]:
        """Two patients never share a study, even under one UID."""
        return self.study, self.text("PatientID") or self._fact("PatientName")

    @property
    def syntax(self) -> str:
        return str(self.tags.file_meta.get("TransferSyntaxUID", ""))

    @property
    def facts(self) -> str:
        return hashlib.sha256(repr(list(map(self._fact, FACTS))).encode()).hexdigest()

    def _fact(self, keyword: str) -> str:
        """A PACS may add or drop a name's trailing delimiters, which mean nothing (PS3.5 6.2)."""
        return self.text(keyword).rstrip("^= ")


def read_header(content: bytes) -> Header | None:
    """Give None for what is no DICOM, or is too damaged to tell which object it is."""
    if content[128:132] != b"DICM" and not content.startswith(FIRST_DICOM_GROUPS):
        return None
    try:
        if _inflates_too_far(io.BytesIO(content)):
            return None
        tags = _whole_or_start(content)
        names = names_as_stored(tags)
        pixels = tags.pop("PixelData").value if "PixelData" in tags else None
    except Exception:  # noqa: BLE001 (damaged data raises every kind of error)
        return None
    tags.buffer = None  # or it would keep the whole file in memory
    header = Header(tags, hashlib.sha256(pixels or b"").hexdigest(), names)
    return header if header.text("SOPInstanceUID") or header.text("StudyInstanceUID") else None


def _whole_or_start(content: bytes) -> FileDataset:
    """A damaged file is still owed an answer, if its start tells whose it is."""
    with suppress(Exception):
        if tags := dcmread(io.BytesIO(content), force=True):  # empty, if its pixels are cut off
            return tags
    return read_partial(
        io.BytesIO(content), lambda tag, *_: tag.group > LAST_IDENTIFYING_GROUP, force=True
    )


def names_as_stored(tags: Dataset) -> Dataset:
    """Give the names and IDs of a file that was just read, as bytes, which pydicom writes as such.

    Decoding and encoding would change those that do not fit the stated character set, and some
    that do, and the PACS would then see another patient.
    """
    names = Dataset()
    for keyword in NAMES:
        if isinstance(value := getattr(tags.get_item(keyword), "value", None), bytes):
            form = dictionary_VR(keyword)
            names.add(DataElement(keyword, form, value, validation_mode=config.IGNORE))
    return names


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
