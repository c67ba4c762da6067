"""Reading ordinary image files: JPEG, PNG, TIFF, BMP and WebP."""

from dataclasses import replace
from typing import IO

from PIL import ExifTags, Image, ImageOps, ImageStat, UnidentifiedImageError

from lunglens.errors import UnreadableError, UnsuitableError
from lunglens.images.jpeg2000 import decode_reduced
from lunglens.images.radiograph import (
    DRAWING_MARK,
    MAX_PIXELS,
    SYNTHETIC_MARK,
    Radiograph,
    check_size,
    reduction,
)

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "JPEG2000")
TINT = 4  # median saturation, in grey levels, above which an image is not a grey one
WHITE_IS_ZERO = 0  # TIFF 6.0, section 3
QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def read_raster(file: IO[bytes], side: int) -> Radiograph:
    """Decode an image file, at a reduced size where its format can."""
    try:
        image = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        raise UnreadableError(
            "the file is damaged, or is not DICOM, JPEG, PNG, TIFF, BMP or WebP"
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableError(
            f"the image is too large: over the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from None
    check_size(*image.size)
    # A phone's JPEG (MPO) holds previews as further frames.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise UnsuitableError("the file is a multi-frame image, not a single film")

    width, height = image.size
    if DRAWING_MARK in image.info:
        raise UnsuitableError("the image is a picture that lunglens drew, not a film")
    if (
        image.format in ("PNG", "TIFF")
        and image.mode[0] != "I"
        and ";16" in str(image.tile[0].args)
    ):
        return from_image(_deep_colour(file), side)
    factor = reduction(image.size, side)
    if image.format == "JPEG2000" and factor > 1 and (coarse := decode_reduced(file, factor)):
        return replace(from_image(coarse, side), size=(width, height))
    image.draft(None, (width // factor, height // factor))
    exif = image.getexif()
    # Pillow turns a TIFF as it opens it, so that one's size is the upright one already.
    if image.format != "TIFF" and exif.get(ExifTags.Base.Orientation) in QUARTER_TURNS:
        width, height = height, width
    by_camera = ExifTags.Base.FNumber in exif.get_ifd(ExifTags.IFD.Exif)
    is_deep = image.format == "TIFF" and image.mode.startswith(("I", "F"))
    ImageOps.exif_transpose(image, in_place=True)
    film = from_image(image, side)
    if is_deep and exif.get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO:
        film = replace(film, image=ImageOps.invert(film.image))  # Pillow does so only at 8 bits
    return replace(film, size=(width, height), photographed=film.photographed or by_camera)


def from_image(image: Image.Image, side: int) -> Radiograph:
    """Bring a Pillow image of any mode to reduced 8-bit grey."""
    size, is_marked = image.size, SYNTHETIC_MARK in image.info
    if image.mode.startswith(("I", "F")):
        import numpy as np  # 8-bit files are read without NumPy, which is slow to load

        from lunglens.images.tones import to_grey

        image = Image.fromarray(to_grey(np.asarray(image)))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", size, "black"), image.convert("RGBA"))
    tinted = image.mode != "L" and _is_tinted(image)
    grey = image.convert("L").reduce(reduction(size, side))
    return Radiograph(grey, size, photographed=tinted, synthetic=is_marked)


def _is_tinted(image: Image.Image) -> bool:
    """Judge by the median pixel, so that a coloured annotation is no tint."""
    colours = image.resize((32, 32), Image.Resampling.NEAREST).convert("RGB").convert("YCbCr")
    _, blue, red = ImageStat.Stat(colours.point(_FROM_NEUTRAL)).median
    return blue + red > TINT


_FROM_NEUTRAL = [abs(level - 128) for level in range(256)] * 3


def _deep_colour(file: IO[bytes]) -> Image.Image:
    """Pillow keeps only these files' high bytes, which leaves 12-bit data 16 greys."""
    import cv2
    import numpy as np

    file.seek(0)
    grey = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH)
    if grey is None:
        raise UnreadableError("the file is truncated or damaged")
    return Image.fromarray(grey)
