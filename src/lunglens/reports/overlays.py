"""Drawing maps, outlines and regions on a film."""

import cv2
import numpy as np
from PIL import Image

from lunglens.arrays import Array, Flags, Floats, Pixels
from lunglens.images.views import place
from lunglens.model.examination import Examination
from lunglens.model.model import Model
from lunglens.model.prediction import Prediction

HEAT = (255, 110, 20)
LUNGS = (90, 190, 255)
REGION = (255, 215, 80)
STRENGTH = 0.5  # the film has to stay readable under the map
PICTURE_SIDE = 448
OUTLINE_GRID = 384  # cells across the view on which the lungs are traced


def tint(film: Image.Image, heat: Floats) -> Pixels:
    """Colour a grey film by a map of the same size."""
    opacity = cv2.convertScaleAbs(heat, alpha=255 * STRENGTH)
    shown = cv2.multiply(np.asarray(film), 255 - opacity, scale=1 / 255)
    return np.asarray(cv2.merge([cv2.addWeighted(shown, 1, opacity, c / 255, 0) for c in HEAT]))


def outline(picture: Pixels, mask: Flags, colour: tuple[int, int, int]) -> None:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, contours, -1, colour, _stroke(picture), cv2.LINE_AA)


def outline_patches(picture: Pixels, patches: Array) -> None:
    brush = np.ones((_stroke(picture) + 1,) * 2, np.uint8)
    picture[cv2.morphologyEx(patches, cv2.MORPH_GRADIENT, brush) > 0] = REGION


def lung_outlines(examination: Examination) -> list[Floats]:
    """Trace each lung as (x, y) points, in fractions of the film."""
    mask = examination.anatomy.lungs.mask((OUTLINE_GRID, OUTLINE_GRID)).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    traced = ((cv2.approxPolyDP(one, 0.9, True)[:, 0] + 0.5) / OUTLINE_GRID for one in contours)
    frame = examination.view.frame
    return [one * (frame.width, frame.height) + frame[:2] for one in traced if len(one) > 2]


def opacity_heat(model: Model, examination: Examination, side: int) -> Floats:
    """Give the opacity inside the lungs as it is shown: over the crop, its faint part cut off."""
    opacity = model.opacity(examination, side) * examination.lungs_in_crop(side)
    return np.asarray(np.clip(opacity / (opacity.max() or 1) * 1.4 - 0.4, 0, 1))


def draw_findings(
    model: Model, prediction: Prediction, examination: Examination, longest: int = PICTURE_SIDE
) -> Image.Image:
    """Show the lungs and any regions, on the film in its true proportions."""
    film = examination.film
    shape = np.array(film.size) * (1, film.pixel_aspect)
    width, height = np.maximum(shape * longest / shape.max(), 32).round().astype(int).tolist()
    size, side = (width, height), len(examination.crop.pixels)
    heat: Floats = np.zeros((side, side), np.float32)
    if prediction.regions:
        heat = opacity_heat(model, examination, side)
    picture = tint(film.image.resize(size), place(heat, examination.crop.frame, size))
    outline(
        picture, place(examination.anatomy.lungs.logits, examination.view.frame, size) > 0, LUNGS
    )
    scale = np.array(size) / film.size
    for region in prediction.regions:
        corners = np.array(
            [(region.x, region.y), (region.x + region.width, region.y + region.height)]
        )
        first, last = (corners * scale).round().astype(int).tolist()
        cv2.rectangle(picture, first, last, REGION, _stroke(picture))
    return Image.fromarray(picture)


def _stroke(picture: Pixels) -> int:
    return max(len(picture) // 400, 1)
