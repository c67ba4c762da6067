"""Saving an explanation on its film's own pixels."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lunglens.arrays import Array, Floats, Pixels
from lunglens.explain import Explanation
from lunglens.images.views import place
from lunglens.reports.overlays import REGION, outline, outline_patches, tint
from lunglens.reports.png import save_png

GRID_SIDE = 128  # pixels


def save_explanation(explanation: Explanation, film: Image.Image, stem: Path) -> list[Path]:
    """Write `<stem>.png` and `<stem>.npy`, and the method's other views. Give the paths."""
    heat = explanation.on_film(film.size)
    pictures: dict[str, Array] = {".png": tint(film, heat)}
    if explanation.method == "lime":
        mask = place(explanation.top_patches(), explanation.frame, film.size, smooth=False) > 0
        outline(pictures[".png"], mask, REGION)
        pictures[".mask.png"] = np.uint8(255) * mask
    if explanation.patches is not None:
        pictures[".segments.png"] = np.array(film.convert("RGB"))
        patches = place(explanation.patches + 1, explanation.frame, film.size, smooth=False)
        outline_patches(pictures[".segments.png"], patches)
    if explanation.attention:
        pictures[".matrix.png"] = _draw_grids(explanation.attention.matrices)
        pictures[".positions.png"] = _draw_grids(explanation.attention.positions)
    for suffix, picture in pictures.items():
        save_png(picture, Path(f"{stem}{suffix}"), drawing=True)
    np.save(f"{stem}.npy", heat)
    return [Path(f"{stem}{suffix}") for suffix in (*pictures, ".npy")]


def _draw_grids(grids: Floats) -> Pixels:
    """Draw (rows, columns, n, n) as a table of small heat maps on one scale."""
    levels = ((grids - grids.min()) * (255 / (np.ptp(grids) or 1))).astype(np.uint8)
    scale = GRID_SIDE // grids.shape[2]
    cells = levels.repeat(scale, 2).repeat(scale, 3)
    framed = np.pad(cells, ((0, 0), (0, 0), (2, 2), (2, 2)))
    table = np.block([list(row) for row in framed])
    return np.asarray(cv2.applyColorMap(table, cv2.COLORMAP_INFERNO)[..., ::-1])
