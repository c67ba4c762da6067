"""Saving what preprocessing makes of a film."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from lunglens.arrays import Pixels
from lunglens.images.radiograph import Radiograph
from lunglens.model.preparation import Preparation
from lunglens.reports.overlays import PICTURE_SIDE
from lunglens.reports.png import save_png

CAPTION = 28  # pixels


def save_preparation(
    film: Radiograph, preparation: Preparation, stem: Path, sheet: bool
) -> list[Path]:
    """Write `<stem>.png`, and with `sheet` every step in `<stem>.steps.png`. Give the paths."""
    images = preparation(film)
    pictures = {Path(f"{stem}.png"): images[-1]}
    if sheet:
        pictures[Path(f"{stem}.steps.png")] = _side_by_side(images, ["film", *preparation.steps])
    for path, picture in pictures.items():
        save_png(picture, path, film.synthetic)
    return list(pictures)


def _side_by_side(images: Sequence[Pixels], captions: Sequence[str]) -> Pixels:
    side = PICTURE_SIDE
    sheet = Image.new("L", (side * len(images), side + CAPTION))
    for place, (pixels, caption) in enumerate(zip(images, captions, strict=True)):
        sheet.paste(ImageOps.pad(Image.fromarray(pixels), (side, side)), (place * side, CAPTION))
        ImageDraw.Draw(sheet).text((place * side + 8, 4), caption, 255, font_size=18)
    return np.asarray(sheet)
