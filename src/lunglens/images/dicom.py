"""Reading DICOM: stored values to displayed grey, by the pipeline of PS3.4 N.2."""

import io
from dataclasses import replace
from typing import IO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import get_j2k_parameters, pixel_array

from lunglens.arrays import Array, Flags, Pixels
from lunglens.errors import UnreadableError, UnsuitableError
from lunglens.images import dicom_tags as tags
from lunglens.images import tones
from lunglens.images.jpeg2000 import decode_reduced
from lunglens.images.radiograph import Radiograph, check_size, reduction
from lunglens.images.raster import from_image

# pydicom would try GDCM first, which is slower on these and less strict about damage.
PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEG2000: "pylibjpeg",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.RLELossless: "pydicom",
}
JPEG_2000 = (uid.JPEG2000, uid.JPEG2000Lossless)
END_MARKED = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes}


def read_dicom(file: IO[bytes], side: int) -> Radiograph:
    """Decode a DICOM file, with or without its preamble."""
    return from_dataset(dcmread(file, force=True), side)


def from_dataset(dataset: Dataset, side: int) -> Radiograph:
    """Display a data set's pixels as its header asks."""
    tags.check_suitable(dataset)
    if "PixelData" not in dataset:
        kind = getattr(dataset.get("SOPClassUID"), "name", "Image")
        if "Image" in kind or "Rows" in dataset or "Modality" not in dataset:
            raise UnreadableError("the DICOM file has no pixel data: it may be truncated")
        raise UnsuitableError(f"the DICOM object holds no image ({kind})")
    check_size(dataset.Columns, dataset.Rows)

    size = (int(dataset.Columns), int(dataset.Rows))
    is_grey = str(dataset.get("PhotometricInterpretation")).startswith("MONOCHROME")
    # Padding is told by its exact value, which averaging would blur.
    factor = reduction(size, side) if is_grey and "PixelPaddingValue" not in dataset else 1
    stored = _decode(dataset, factor)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 2:
        pixels = _display(stored, dataset, factor if stored.shape == size[::-1] else 1)
    else:
        pixels = tones.to_grey(stored.reshape(len(stored), -1)).reshape(stored.shape)
    return replace(
        from_image(Image.fromarray(pixels), side),
        size=size,
        pixel_aspect=tags.pixel_aspect(dataset),
        mirrored=tags.is_mirrored(dataset),
        age=tags.age_in_years(dataset),
        patient=str(dataset.get("PatientID") or "").strip() or None,
        view=tags.code(dataset, "ViewPosition") or None,
    )


def _decode(dataset: Dataset, factor: int) -> Array:
    """Give the stored values; reduced by `factor` if that comes cheaper."""
    dataset.ensure_file_meta()
    # PS3.5 10.1: the default where none is stated
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        raise UnreadableError("12-bit lossy JPEG is not supported; export the film uncompressed")
    # GDCM would fill the rest of a cut-off stream with grey.
    if syntax in END_MARKED and b"\xff\xd9" not in dataset.PixelData[-64:]:
        raise UnreadableError("the DICOM file's compressed pixel data is truncated")
    if factor > 1 and syntax in JPEG_2000 and (coarse := _coarse(dataset, factor)) is not None:
        return coarse
    stored = pixel_array(dataset, decoding_plugin=PLUGINS.get(syntax, ""))
    if stored.ndim > 2 and dataset.SamplesPerPixel == 1:
        raise UnsuitableError("the file is a multi-frame image, not a single film")
    return stored


def _coarse(dataset: Dataset, factor: int) -> Array | None:
    """Decode a plain JPEG 2000 film's coarse levels. Any other is left to the whole decoder."""
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    coded = get_j2k_parameters(frame)
    bits, is_signed = coded.get("precision", 0), bool(dataset.get("PixelRepresentation"))
    if not (8 < bits <= 16 and bits == dataset.BitsStored and coded["is_signed"] == is_signed):
        return None
    image = decode_reduced(io.BytesIO(frame), factor)
    if not image or image.size != (-(-dataset.Columns // factor), -(-dataset.Rows // factor)):
        return None
    values = np.asarray(image) >> (16 - bits)  # Pillow fills 16 bits, and gives no sign
    return np.asarray((values - 2 ** (bits - 1)).view(np.int16) if is_signed else values)


def _display(stored: Array, dataset: Dataset, factor: int) -> Pixels:
    """Reduce by `factor`, and map to grey through one table: mapping each pixel is dear."""
    if stored.itemsize > 2:
        levels, places = np.unique(stored, return_inverse=True)
        used = tones.sample(places)
    else:
        unsigned = stored.dtype.str.replace("i", "u")
        places, used = (
            tones.reduce(stored, factor).view(unsigned),
            tones.sample(stored).view(unsigned),
        )
        levels = np.arange(256**stored.itemsize).astype(stored.dtype)
    values = _apply_luts(levels, dataset)
    padding = _is_padding(levels, dataset)
    if values.dtype == np.uint8 and values is levels:
        table = values.copy()
    else:
        table = tones.stretch(values, *tones.used_range(values[used[~padding[used]]]))
    # PS3.3 C.8.11.3.1.2: an INVERSE shape restates MONOCHROME1; it does not invert again.
    if (
        dataset.PhotometricInterpretation == "MONOCHROME1"
        or tags.code(dataset, "PresentationLUTShape") == "INVERSE"
    ):
        table = 255 - table
    table[padding] = 0
    return np.asarray(table.take(places))


def _apply_luts(levels: Array, dataset: Dataset) -> Array:
    """Apply the modality LUT (PS3.3 C.11.1), then the first VOI LUT or window (C.11.2)."""
    values = levels
    if dataset.get("ModalityLUTSequence"):
        values = apply_modality_lut(levels.astype(np.int64), dataset)
    elif dataset.get("RescaleSlope") and dataset.get("RescaleIntercept") is not None:
        values = apply_modality_lut(levels, dataset)
    if dataset.get("VOILUTSequence"):
        return _look_up(np.rint(values).astype(np.int64), dataset.VOILUTSequence[0])
    width = np.ravel(dataset.get("WindowWidth") or 0)[0]  # some devices write 0 for "none"
    if width > 0 and dataset.get("WindowCenter") is not None:
        centre = np.ravel(dataset.WindowCenter)[0]
        return _window(values, centre, width, tags.code(dataset, "VOILUTFunction"))
    return values


def _look_up(values: Array, lut: Dataset) -> Array:
    """PS3.3 C.11.2.1.1. pydicom's own wraps around in a table of 8-bit entries."""
    (count, first, _), entries = lut.LUTDescriptor, lut.LUTData
    count = count or 2**16
    if isinstance(entries, bytes):
        order = ">" if lut.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, f"{order}u2" if len(entries) >= 2 * count else "u1")
    return np.asarray(np.ravel(entries)[(values - first).clip(0, count - 1)])


def _window(values: Array, centre: float, width: float, function: str) -> Array:
    """PS3.3 C.11.2.1.2 and .3, up to scale. pydicom's own inverts under a negative slope."""
    across = (values.astype(np.float64) - centre) / width
    return np.tanh(2 * across) if function == "SIGMOID" else across.clip(-0.5, 0.5)


def _is_padding(levels: Array, dataset: Dataset) -> Flags:
    """PS3.3 C.7.5.1.1.2: stored values that lie outside the image proper."""
    value = dataset.get("PixelPaddingValue")
    if value is None:
        return np.zeros(len(levels), bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    # The cast mends a signed value that was written as unsigned.
    ends = np.array([value, value if limit is None else limit]).astype(levels.dtype)
    return np.asarray((levels >= ends.min()) & (levels <= ends.max()))
