"""The result for machines: a TID 1500 measurement report (PS3.16)."""

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from lunglens.arrays import Floats
from lunglens.images.dicom_tags import MANUFACTURER
from lunglens.model.prediction import Region
from lunglens.reports.dicom.header import derived_uid
from lunglens.reports.dicom.sentences import plain, sentences
from lunglens.reports.dicom.subject import VERSION, Subject

DEVICE = sr.CodedConcept("121007", "DCM", "Device")
RADIOGRAPHY = Code("43468-8", "LN", "XR unspecified body region")  # CID 100
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SUMMARY = Code("121111", "DCM", "Summary")
COMMENT = Code("121106", "DCM", "Comment")
PNEUMONIA = Code("233604007", "SCT", "Pneumonia")
PRESENT = Code("52101004", "SCT", "Present")
ABSENT = Code("272519000", "SCT", "Absent")
UNDETERMINED = Code("373068000", "SCT", "Undetermined")
ANALYSES = Code("111065", "DCM", "Summary of Analyses")
SUCCEEDED = Code("111222", "DCM", "Succeeded")
NOT_ATTEMPTED = Code("111225", "DCM", "Not Attempted")
PROBABILITY = Code("122157", "DCM", "Probability")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
PERCENT = Code("%", "UCUM", "Percent")
OPACITY = Code("112033", "DCM", "Abnormal opacity")
SIDES = {"right": Code("24028007", "SCT", "Right"), "left": Code("7771000", "SCT", "Left")}
ZONES = {
    "upper": Code("281392002", "SCT", "Upper zone of lung"),
    "middle": Code("281393007", "SCT", "Middle zone of lung"),
    "lower": Code("281394001", "SCT", "Lower zone of lung"),
}


def structured_report(subject: Subject) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(MANUFACTURER), MANUFACTURER)
    regions = enumerate(subject.prediction.regions, start=1)
    (root,) = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(DEVICE, device)),
        RADIOGRAPHY,
        [_whole_film(subject), *(_opacity(subject, *numbered) for numbered in regions)],
    )
    words = sr.ContainerContentItem(EVALUATIONS, False, relationship_type="CONTAINS")
    words.ContentSequence = sr.ContentSequence(
        [
            sr.TextContentItem(COMMENT if number else SUMMARY, sentence, "CONTAINS")
            for number, sentence in enumerate(sentences(subject))
        ]
    )
    root.ContentSequence.append(words)
    arguments = subject.arguments("sr", "report")
    return sr.ComprehensiveSR([subject.stand_in], root, is_complete=True, **arguments)


def _whole_film(subject: Subject) -> sr.MeasurementsAndQualitativeEvaluations:
    """Only a sure reading is coded as present or absent."""
    prediction, chance = subject.prediction, subject.prediction.positive_probability
    finding = UNDETERMINED if prediction.uncertain else PRESENT if prediction.positive else ABSENT
    source = sr.SourceImageForMeasurementGroup.from_source_image(subject.stand_in)
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(subject.uid("pneumonia"), "Pneumonia"),
        algorithm_id=_algorithm(subject),
        measurements=[] if chance is None else [_in_percent(PROBABILITY, chance)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(ANALYSES, NOT_ATTEMPTED if chance is None else SUCCEEDED),
            sr.QualitativeEvaluation(PNEUMONIA, finding),
        ],
        source_images=[] if chance is None else [source],
    )


def _opacity(
    subject: Subject, number: int, region: Region
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    source = sr.SourceImageForRegion.from_source_image(subject.stand_in)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(subject.uid("opacity", number), f"Opacity {number}"),
        sr.ImageRegion("POLYLINE", corners(region), source),
        finding_type=OPACITY,
        algorithm_id=_algorithm(subject),
        finding_sites=[sr.FindingSite(ZONES[region.zone], SIDES[region.side])],
        measurements=[_in_percent(CERTAINTY, region.score)],
    )


def corners(region: Region) -> Floats:
    """Go round a region and back to the start, as (column, row)."""
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], float)
    return np.asarray(square * (region.width, region.height) + (region.x, region.y))


def _algorithm(subject: Subject) -> sr.AlgorithmIdentification:
    model = subject.prediction.model
    return sr.AlgorithmIdentification(
        MANUFACTURER, VERSION, [plain(f"model {model.name}"), f"hash {model.hash}"]
    )


def _in_percent(name: Code, share: float) -> sr.Measurement:
    return sr.Measurement(name, round(100 * share, 2), PERCENT)
