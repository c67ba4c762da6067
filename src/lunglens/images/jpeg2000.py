"""Decoding only the coarse levels of a JPEG 2000 image, which is tens of times faster."""

from typing import IO

from PIL import Image, Jpeg2KImagePlugin


def decode_reduced(file: IO[bytes], factor: int) -> Image.Image | None:
    """Give the image at 1/`factor`, a power of two, or None if it does not have that level."""
    try:
        file.seek(-64, 2)
        if b"\xff\xd9" not in file.read():  # the coarse levels of a cut-off file may be whole
            return None
        file.seek(0)
        image = Jpeg2KImagePlugin.Jpeg2KImageFile(file)
        # Pillow rounds the reduced size to the nearest pixel, where the standard rounds it up.
        image._size = (image.width + -image.width % factor, image.height + -image.height % factor)
        image.reduce = factor.bit_length() - 1
        image.load()
    except (OSError, SyntaxError, ValueError):
        return None
    return image.copy()
