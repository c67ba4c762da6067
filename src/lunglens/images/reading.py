"""Reading a film from any source, in this process."""

import io
import os
import stat
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from PIL import Image, ImageOps

from lunglens.errors import FilmError, UnreadableError, UnsuitableError
from lunglens.images.borders import find_content
from lunglens.images.radiograph import MAX_BYTES, WORKING_SIDE, Radiograph, check_size
from lunglens.images.raster import from_image, read_raster

if TYPE_CHECKING:
    from pydicom import Dataset

    from lunglens.arrays import Array

Source: TypeAlias = "str | os.PathLike[str] | bytes | Array | Image.Image | Dataset"

HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")
FIRST_DICOM_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file with no preamble starts


def read_radiograph(source: Source, side: int = WORKING_SIDE) -> Radiograph:
    """Decode a film, keeping about `side` pixels or more across what is inside its borders.

    Raises `UnreadableError` or `UnsuitableError`, and nothing else, for a bad input.
    """
    try:
        film = _read(source, side)
        content = find_content(film.image)
        share = min(content.width, content.height)
        if film.image.size != film.size and share * min(film.image.size) < 0.8 * side:
            film = _read(source, round(side / max(share, 0.125)))  # the borders took the detail
    except FilmError:
        raise
    except Exception as error:  # decoders raise every kind of error on damaged data
        if isinstance(error, OSError) and error.filename:
            raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error
        detail = " ".join(str(error).split()) or type(error).__name__
        raise UnreadableError(f"the image is truncated or damaged: {detail}") from error
    return replace(film, content=content)


def _read(source: Source, side: int) -> Radiograph:
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_file(io.BytesIO(source), len(source), side)
    if isinstance(source, str | os.PathLike):
        status = Path(source).stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("the path is not a file, or is a folder that cannot be listed")
        with Path(source).open("rb") as file:
            return _read_file(file, status.st_size, side)
    if isinstance(source, Image.Image):
        check_size(*source.size)
        return from_image(ImageOps.exif_transpose(source), side)
    return _read_object(source, side)


def _read_file(file: IO[bytes], length: int, side: int) -> Radiograph:
    if length == 0:
        raise UnreadableError("the file is empty")
    if length > MAX_BYTES:
        raise UnreadableError(f"the file is too large: over the limit of {MAX_BYTES // 10**9} GB")
    head = file.read(132)
    file.seek(0)
    if head[128:] == b"DICM" or head.startswith(FIRST_DICOM_GROUPS):
        from lunglens.images.dicom import read_dicom  # pydicom is slow to load

        return read_dicom(file, side)
    if head[4:12] in HEIC_BRANDS:
        raise UnsuitableError(
            "the file is a phone photo (HEIC); export the film from the X-ray system as DICOM, "
            "PNG or JPEG, or failing that save the photo as JPEG"
        )
    if head.startswith(b"PK\x03\x04"):
        raise UnreadableError("the file is a ZIP archive; unpack it first")
    return read_raster(file, side)


def _read_object(source: "Array | Dataset", side: int) -> Radiograph:
    import numpy as np

    from lunglens.images.tones import to_grey

    if not isinstance(source, np.ndarray):
        from lunglens.images.dicom import from_dataset

        if not hasattr(source, "ensure_file_meta"):
            raise UnreadableError(
                f"a {type(source).__name__} is not a path, bytes, an array or a pydicom Dataset"
            )
        return from_dataset(source, side)
    values = source.squeeze()
    if not (values.size and (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4)))):
        raise UnreadableError(
            f"an array of shape {source.shape} is not rows x columns, with 1, 3 or 4 channels last"
        )
    check_size(values.shape[1], values.shape[0])
    if values.ndim == 3 and values.dtype != np.uint8:
        values = values[..., :3].mean(axis=2)
    return from_image(Image.fromarray(to_grey(values)), side)
