"""The result as a picture, which every DICOM viewer can show."""

import textwrap

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from lunglens.reports.dicom.sentences import sentences
from lunglens.reports.dicom.subject import Subject
from lunglens.reports.overlays import REGION

LEAST_WIDTH = 512  # pixels, for the caption to be legible
LETTERS = 92  # to a line, at the caption's size
INK = (215, 220, 228)


def secondary_capture(subject: Subject, overlay: Image.Image | None) -> Dataset:
    """Set the words below the overlay, or alone where there is no film to show."""
    picture = _captioned(overlay or Image.new("RGB", (1024, 384)), sentences(subject))
    capture: Dataset = SCImage(
        np.asarray(picture),
        "RGB",
        8,
        "PATIENT",
        subject.header.study,
        patient_orientation=("L", "F"),
        **subject.arguments("sc", "overlay"),
    )
    # A viewer would print side letters from this, and the film's sides may only be assumed.
    capture.PatientOrientation = ""
    capture.ConversionType = "WSD"
    if overlay:
        capture.BodyPartExamined = "CHEST"
        source = Dataset()
        source.ReferencedSOPClassUID = subject.stand_in.SOPClassUID
        source.ReferencedSOPInstanceUID = subject.stand_in.SOPInstanceUID
        capture.SourceImageSequence = [source]
    else:
        capture.Laterality = ""
    return capture


def _captioned(overlay: Image.Image, lines: list[str]) -> Image.Image:
    width = max(overlay.width + overlay.width % 2, LEAST_WIDTH)
    size = width // 48
    finding = textwrap.wrap(lines[0], LETTERS * 3 // 4)
    rest = [part for line in lines[1:] for part in textwrap.wrap(line, LETTERS)]
    picture = Image.new("RGB", (width, overlay.height + size * 2 * (len(finding) + len(rest) + 1)))
    picture.paste(overlay, ((width - overlay.width) // 2, 0))
    draw, top = ImageDraw.Draw(picture), overlay.height + size
    for block, colour, scale in ((finding, REGION, 4 / 3), (rest, INK, 1)):
        font = ImageFont.load_default(size * scale)
        for line in block:
            draw.text((size, top), line, colour, font)
            top += round(size * scale * 1.5)
    return picture.crop((0, 0, width, top + size))
