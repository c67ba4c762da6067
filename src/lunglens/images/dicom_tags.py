"""What a DICOM header says about a film and its patient."""

import re
from datetime import date

from pydicom import Dataset

from lunglens.errors import UnsuitableError

# A digitised or exported film may be tagged "other", so the pixels decide for those.
FILM_MODALITIES = {"", "CR", "DR", "DX", "RG", "OT", "SC", "XC"}
# PS3.3 C.8.1.2, and common spellings. A term that is not listed leaves it to the pixels.
OTHER_VIEWS = {"LL", "RL", "LAT", "LATERAL", "RLD", "LLD", "RLO", "LLO", "LAO", "RAO", "LPO", "RPO"}
# PS3.16 Annex L
OTHER_PARTS = {
    *("SKULL", "HEAD", "BRAIN", "JAW", "NECK", "CSPINE", "TSPINE", "LSPINE", "SSPINE", "SPINE"),
    *("ABDOMEN", "ABDOMENPELVIS", "PELVIS", "HIP", "COCCYX", "BREAST", "SHOULDER", "CLAVICLE"),
    *("EXTREMITY", "ARM", "HUMERUS", "ELBOW", "FOREARM", "WRIST", "HAND", "FINGER", "THUMB"),
    *("LEG", "FEMUR", "THIGH", "KNEE", "CALF", "ANKLE", "FOOT", "TOE"),
}
YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
MANUFACTURER = "lunglens"  # of the results that it writes


def code(dataset: Dataset, keyword: str) -> str:
    """Give a coded tag's value in upper case; empty where it is absent."""
    return str(dataset.get(keyword) or "").strip().upper()


def is_own_result(dataset: Dataset) -> bool:
    return code(dataset, "Manufacturer") == MANUFACTURER.upper()


def check_suitable(dataset: Dataset) -> None:
    """Refuse what the header shows to be no single frontal chest film."""
    if is_own_result(dataset):
        raise UnsuitableError("the DICOM object is a result that lunglens wrote, not a film")
    if (modality := code(dataset, "Modality")) not in FILM_MODALITIES:
        raise UnsuitableError(f"DICOM gives the modality as {modality}, not a chest X-ray")
    sop_class = getattr(dataset.get("SOPClassUID"), "name", "").upper()
    if "FOR PROCESSING" in code(dataset, "PresentationIntentType") + sop_class:
        raise UnsuitableError(
            "the image is raw detector data (FOR PROCESSING); send the FOR PRESENTATION image"
        )
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UnsuitableError("the file is a multi-frame image, not a single film")
    if (view := code(dataset, "ViewPosition")) in OTHER_VIEWS:
        raise UnsuitableError(
            f"DICOM gives the view as {view} (lateral or oblique); only AP and PA films are read"
        )
    if view not in ("AP", "PA") and _is_lateral(dataset):
        raise UnsuitableError("DICOM gives the view as lateral; only AP and PA films are read")
    if (part := code(dataset, "BodyPartExamined")) in OTHER_PARTS:
        raise UnsuitableError(f"DICOM gives the body part as {part}, not the chest")


def _is_lateral(dataset: Dataset) -> bool:
    """A DX image names its view by a code; and a lateral's rows run to the front or the back."""
    views = (code(item, "CodeMeaning") for item in dataset.get("ViewCodeSequence") or ())
    return any("LATERAL" in view for view in views) or _rows_run_to(dataset) in ("A", "P")


def _rows_run_to(dataset: Dataset) -> str:
    """Give the first value of Patient Orientation (PS3.3 C.7.6.1.1.1)."""
    return str((dataset.get("PatientOrientation") or [""])[0][:1])


def age_in_years(dataset: Dataset) -> float | None:
    """Take Patient's Age (PS3.5 6.2, "AS"), or else the time from birth to the study."""
    if stated := re.fullmatch(r"(\d+)\s*([DWMY]?)", code(dataset, "PatientAge")):
        return int(stated[1]) * YEARS[stated[2]]
    try:
        born = date.fromisoformat(code(dataset, "PatientBirthDate"))
        days = (date.fromisoformat(code(dataset, "StudyDate")) - born).days
    except ValueError:
        return None
    return days * YEARS["D"] if days >= 0 else None


def is_mirrored(dataset: Dataset) -> bool | None:
    return {"L": False, "R": True}.get(_rows_run_to(dataset))


def pixel_aspect(dataset: Dataset) -> float:
    """Give a pixel's height over its width. Each of these tags lists the vertical first."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"):
        try:
            vertical, horizontal = map(float, dataset.get(keyword))
        except (TypeError, ValueError):
            continue
        if vertical > 0 and horizontal > 0:
            return vertical / horizontal
    return 1.0
