"""The result as marks that a viewer lays over the film itself (PS3.3 A.33)."""

from copy import deepcopy
from fractions import Fraction
from importlib.resources import files

import numpy as np
from highdicom import pr
from highdicom.color import CIELabColor
from pydicom import Dataset

from lunglens.arrays import Floats
from lunglens.images.dicom_tags import code, pixel_aspect
from lunglens.reports.dicom.sentences import sentences
from lunglens.reports.dicom.structured_report import corners
from lunglens.reports.dicom.subject import Subject
from lunglens.reports.overlays import LUNGS, REGION

LINE_HEIGHT = 0.03  # of the display
SRGB = files("highdicom") / "_icc_profiles" / "sRGB_v4_ICC_preference.icc"


def presentation_state(subject: Subject, lungs: list[Floats]) -> Dataset:
    """Mark the regions and the `lungs`, whose outlines are in fractions of the film."""
    film, tags = subject.stand_in, subject.header.tags
    findings = pr.GraphicLayer("FINDINGS", 2, display_color=CIELabColor.from_rgb(*REGION))
    outlines = pr.GraphicLayer("LUNGS", 1, display_color=CIELabColor.from_rgb(*LUNGS))
    boxes = [_line(corners(region)) for region in subject.prediction.regions]
    marks = [pr.GraphicAnnotation([film], findings, None, None, boxes, _words(subject))]
    if lungs:
        closed = [_line(np.vstack((lung, lung[:1])) * (film.Columns, film.Rows)) for lung in lungs]
        marks.append(pr.GraphicAnnotation([film], outlines, graphic_objects=closed))
    is_grey = film.SamplesPerPixel == 1
    kind = pr.GrayscaleSoftcopyPresentationState if is_grey else pr.ColorSoftcopyPresentationState
    arguments = subject.arguments("pr", "marks")
    if not is_grey:
        arguments["icc_profile"] = SRGB.read_bytes()
    state: Dataset = kind(
        [film],
        content_label="LUNGLENS",
        graphic_annotations=marks,
        graphic_layers=[findings, outlines][: len(marks)],
        **arguments,
    )
    state.BodyPartExamined = "CHEST"
    aspect = Fraction(pixel_aspect(tags)).limit_denominator(1000)
    area = state.DisplayedAreaSelectionSequence[0]
    area.PresentationPixelAspectRatio = [aspect.numerator, aspect.denominator]
    if is_grey:
        _copy_display(tags, state)
    return state


def _line(points: Floats) -> pr.GraphicObject:
    return pr.GraphicObject("POLYLINE", points, "PIXEL")


def _words(subject: Subject) -> list[pr.TextObject]:
    lines = sentences(subject)
    tops = 0.99 - LINE_HEIGHT * np.arange(len(lines), 0, -1)
    return [
        pr.TextObject(line, "DISPLAY", (0.01, top, 0.99, top + LINE_HEIGHT), None, "LEFT")
        for line, top in zip(lines, tops.tolist(), strict=True)
    ]


def _copy_display(film: Dataset, state: Dataset) -> None:
    """A state overrides the film's own LUTs and polarity (PS3.4 N.2), so it has to repeat them."""
    if film.get("ModalityLUTSequence"):
        state.ModalityLUTSequence = [deepcopy(film.ModalityLUTSequence[0])]
    elif film.get("RescaleSlope") and film.get("RescaleIntercept") is not None:
        state.RescaleSlope, state.RescaleIntercept = film.RescaleSlope, film.RescaleIntercept
        state.RescaleType = film.get("RescaleType") or "US"
    voi, width = Dataset(), np.ravel(film.get("WindowWidth") or 0)[0]
    if film.get("VOILUTSequence"):
        voi.VOILUTSequence = [deepcopy(film.VOILUTSequence[0])]
    elif width > 0 and film.get("WindowCenter") is not None:
        voi.WindowCenter, voi.WindowWidth = f"{np.ravel(film.WindowCenter)[0]:.9g}", f"{width:.9g}"
        if function := code(film, "VOILUTFunction"):
            voi.VOILUTFunction = function
    if voi:
        state.SoftcopyVOILUTSequence = [voi]
    polarity = (film.PhotometricInterpretation, code(film, "PresentationLUTShape"))
    if {"MONOCHROME1", "INVERSE"} & set(polarity):
        state.PresentationLUTShape = "INVERSE"
