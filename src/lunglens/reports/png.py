"""Saving pictures."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from lunglens.files import replacing
from lunglens.images.radiograph import DRAWING_MARK, SYNTHETIC_MARK


def save_png(
    picture: Image.Image, path: Path, synthetic: bool = False, drawing: bool = False
) -> None:
    """Save for speed, not size. The marks outlast any renaming."""
    text = PngImagePlugin.PngInfo()
    if synthetic:
        text.add_text(SYNTHETIC_MARK, "Made or altered by a generator. It is no true film.")
    if drawing:
        text.add_text(DRAWING_MARK, "Drawn for people to look at. It is no film.")
    with replacing(path) as scratch:
        picture.save(scratch, "PNG", compress_level=1, pnginfo=text)
