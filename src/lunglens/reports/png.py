"""Saving pictures."""

from pathlib import Path

import cv2
from PIL.PngImagePlugin import putchunk

from lunglens.arrays import Pixels
from lunglens.files import replacing
from lunglens.images.radiograph import DRAWING_MARK, SYNTHETIC_MARK

HEADER = 33  # bytes of the signature and the first chunk, IHDR


def encode_png(picture: Pixels) -> bytes:
    """Encode grey or RGB for speed, not size. Pillow takes two to four times as long."""
    ordered = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return cv2.imencode(".png", ordered)[1].tobytes()


def save_png(picture: Pixels, path: Path, synthetic: bool = False, drawing: bool = False) -> None:
    """The marks outlast any renaming."""
    marks = {}
    if synthetic:
        marks[SYNTHETIC_MARK] = "Made or altered by a generator. It is no true film."
    if drawing:
        marks[DRAWING_MARK] = "Drawn for people to look at. It is no film."
    content = encode_png(picture)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content[:HEADER])
        for key, text in marks.items():
            putchunk(file, b"tEXt", f"{key}\0{text}".encode())
        file.write(content[HEADER:])
