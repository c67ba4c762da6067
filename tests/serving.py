"""What the tests of the service share: films, a running server, and real DICOM peers."""

import subprocess

import numpy as np
from helpers import dicom, program, saved
from pydicom import uid


def film(pixels, path, **tags):
    """Save a chest film of a placeholder patient, in a study of its own unless told otherwise."""
    identity = {
        "PatientName": "Placeholder^Pat",
        "PatientID": "PLACEHOLDER-1",
        "StudyDate": "20240229",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "SOPInstanceUID": uid.generate_uid(),
    }
    return saved(dicom(pixels, **identity | tags), path)


def small(chest):
    return np.ascontiguousarray(chest[::4, ::4])


def dose_report(path, **tags):
    report = dicom(np.zeros((2, 2), np.uint8), **tags)
    for element in report.group_dataset(0x0028):
        del report[element.tag]
    del report.PixelData
    report.SOPClassUID, report.Modality = uid.XRayRadiationDoseSRStorage, "SR"
    return saved(report, path)


def errors_in(path):
    """Give what dciodvfy calls an error."""
    done = subprocess.run([program("dciodvfy"), path], capture_output=True, errors="replace")
    assert done.stderr.strip(), "dciodvfy names at least the kind of object"
    return [line for line in done.stderr.splitlines() if "Error" in line]


def words_of(report):
    return " ".join(str(e.value) for e in report.iterall() if e.keyword == "TextValue")
