"""`predict --dicom-out`, checked by dciodvfy, DCMTK and highdicom's reader."""

import shutil
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pytest
from helpers import encoded, program, records, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.data import get_charset_files
from serving import dose_report, errors_in, film, small, words_of
from typer.testing import CliRunner

from lunglens.cli import app
from lunglens.images.reading import read_radiograph
from lunglens.model.prediction import Region
from lunglens.model.wording import caution
from lunglens.reports.dicom.header import read_header
from lunglens.reports.dicom.results import result_files
from lunglens.reports.dicom.subject import Subject

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")

REGION = Region(20, 30, 60, 90, (40, 60), "right", "lower", ("lower",), 0.8)
POSITIVE = {"positive": True, "uncertain": False, "regions": (REGION,)}


@pytest.fixture
def results(model, tmp_path):
    """Write a film's objects as if the model had given the stated answer."""

    def write(path, **answer):
        reading = model.read(path)
        subject = Subject(read_header(path.read_bytes()), replace(reading.prediction, **answer))
        files = result_files(model, subject, reading.examination, path)
        for role, content in files.items():
            (tmp_path / role).write_bytes(content)
        return {role: tmp_path / role for role in files}

    return write


def test_the_command_writes_valid_objects_in_each_films_study(rg1, chest, tmp_path):
    (films := tmp_path / "films").mkdir()
    shutil.copyfile(rg1, films / "IM1")
    study = {"StudyInstanceUID": dcmread(rg1).StudyInstanceUID, "PatientID": "9RG1"}
    film(small(chest), films / "IM2", ViewPosition="LL", **study)
    film(small(chest), films / "lateral", ViewPosition="LL")
    dose_report(films / "dose", StudyInstanceUID=uid.generate_uid())
    (films / "picture.png").write_bytes(encoded(small(chest)))
    out = films / "results"
    done = run("predict", films, "--dicom-out", out, "--format", "jsonl")
    assert "No DICOM result for 1 of 5 files" in done.stderr
    written = {path.name: dcmread(path) for path in out.iterdir()}
    assert sorted(written) == [
        *("IM1.pr.dcm", "IM1.sc.dcm", "IM1.sr.dcm"),
        *("dose.sc.dcm", "dose.sr.dcm", "lateral.sc.dcm", "lateral.sr.dcm"),
    ]
    for name, result in written.items():
        assert errors_in(out / name) == [], name
        assert result.StudyInstanceUID == dcmread(films / name.split(".")[0]).StudyInstanceUID
    record = records(done)[0]
    assert record["summary"] in words_of(written["IM1.sr.dcm"])
    assert record["model"]["hash"] in words_of(written["IM1.sr.dcm"])
    assert "Not analysed: DICOM gives the view as LL" in words_of(written["lateral.sr.dcm"])
    assert "not a negative" in words_of(written["lateral.sr.dcm"])
    for checker in ("dsrdump", "IM1.sr.dcm"), ("dsrdump", "dose.sr.dcm"):
        subprocess.run([program(checker[0]), out / checker[1]], check=True, capture_output=True)

    again = CliRunner().invoke(app, ["predict", f"{films}", f"--dicom-out={out}", "--format=jsonl"])
    assert records(again) == records(done)
    uids = {path.name: dcmread(path).SOPInstanceUID for path in out.iterdir()}
    assert uids == {name: result.SOPInstanceUID for name, result in written.items()}


def test_regions_and_the_algorithm_can_be_read_back(results, model, chest, tmp_path):
    source = film(small(chest), tmp_path / "film")
    files = results(source, **POSITIVE)
    assert [errors_in(path) for path in files.values()] == [[], [], []]
    report = highdicom.sr.srread(files["sr"])
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    (group,) = report.content.get_planar_roi_measurement_groups()
    assert group.roi.value.tolist() == [[20, 30], [80, 30], [80, 120], [20, 120], [20, 30]]
    assert group.finding_sites[0].laterality.meaning == "Right"
    image = group.roi.ContentSequence[0].ReferencedSOPSequence[0]
    assert image.ReferencedSOPInstanceUID == dcmread(source).SOPInstanceUID
    assert f"model {model.id.name} hash {model.id.hash}" in words_of(report)
    assert "Algorithm Version" in str(report)
    box = dcmread(files["pr"]).GraphicAnnotationSequence[0].GraphicObjectSequence[0]
    assert box.GraphicData == group.roi.value.ravel().tolist()
    assert model.predict(files["sc"]).status == "unsuitable"


@pytest.mark.parametrize(
    ("positive", "uncertain", "coded"),
    [(True, False, "Present"), (False, False, "Absent"), (False, True, "Undetermined")],
)
def test_a_result_says_what_was_not_assessed(positive, uncertain, coded, results, chest, tmp_path):
    answer = {"positive": positive, "uncertain": uncertain, "caution": caution(["viral"])}
    files = results(film(small(chest), tmp_path / "film"), **answer)
    report = highdicom.sr.srread(files["sr"])
    (group,) = report.content.get_image_measurement_groups()
    assert group.get_qualitative_evaluations()[-1].value.meaning == coded
    texts = dcmread(files["pr"]).GraphicAnnotationSequence[0].TextObjectSequence
    for words in (words_of(report), " ".join(text.UnformattedTextValue for text in texts)):
        assert "not pneumothorax, not tubes" in words
        assert "no guide to antibiotics" in words


@pytest.mark.parametrize(
    "sample", ["Arab", "Germ", "Greek", "H31", "H32", "Hbrw", "I2", "Russ", "X1", "X2"]
)
def test_names_keep_their_bytes(sample, results, chest, tmp_path):
    named = dcmread(get_charset_files(f"chr{sample}.dcm")[0])
    tags = {name: named.get(name) for name in ("SpecificCharacterSet", "PatientName")}
    source = film(small(chest), tmp_path / "film", **tags)
    for path in results(source).values():
        assert dcmread(path).get_item("PatientName").value.strip() == (
            dcmread(source).get_item("PatientName").value.strip()
        )
        assert str(dcmread(path).PatientName) == str(named.PatientName)


def test_a_careless_header_still_gives_valid_objects(results, chest, tmp_path):
    tags = {"PatientSex": "U", "PatientBirthDate": "2020-01-31", "PatientAge": "4"}
    tags |= {"SOPClassUID": "1.2.392.200036.9125.1.1.2", "WindowWidth": 0, "WindowCenter": 0}
    files = results(film(small(chest), tmp_path / "film", **tags), **POSITIVE)
    assert [errors_in(path) for path in files.values()] == [[], [], []]
    assert dcmread(files["sr"]).PatientBirthDate == "20200131"
    series = dcmread(files["pr"]).ReferencedSeriesSequence[0]
    assert series.ReferencedImageSequence[0].ReferencedSOPClassUID == tags["SOPClassUID"]


def test_a_colour_film_gets_a_colour_state(results, chest, tmp_path):
    rgb = np.dstack([small(chest)] * 3)
    files = results(film(rgb, tmp_path / "film", photometric="RGB"))
    assert dcmread(files["pr"]).SOPClassUID == uid.ColorSoftcopyPresentationStateStorage
    assert errors_in(files["pr"]) == []


@pytest.mark.parametrize("display", ["inverted window", "table"])
def test_the_state_shows_the_film_as_its_header_does(display, results, chest, tmp_path):
    deep = small(chest).astype(np.uint16) * 8
    if display == "table":
        table = Dataset()
        table.LUTDescriptor = [2048, 0, 16]
        table.add_new("LUTData", "OW", (np.arange(2048, dtype="<u2") * 32).tobytes())
        tags = {"VOILUTSequence": [table], "WindowCenter": 5, "WindowWidth": 9}
    else:
        deep, tags = 2040 - deep, {"photometric": "MONOCHROME1"}
        tags |= {"WindowCenter": [1020, 7], "WindowWidth": [2040, 9]}
    source = film(deep, tmp_path / "film", **tags)
    state = results(source)["pr"]
    assert errors_in(state) == []
    subprocess.run([program("dcmp2pgm"), "-p", state, source, tmp_path / "a.pgm"], check=True)
    shown = np.asarray(Image.open(tmp_path / "a.pgm"), float)
    assert np.corrcoef(shown.ravel(), np.ravel(read_radiograph(source).image))[0, 1] > 0.99


@given(st.integers(0, 700), st.binary(max_size=8))
def test_a_damaged_header_is_read_or_refused(tmp_path_factory, place, damage):
    path = film(np.zeros((8, 8), np.uint8), tmp_path_factory.getbasetemp() / "damaged")
    content = path.read_bytes()
    if header := read_header(content[:place] + damage + content[place + len(damage) :]):
        assert header.instance
        assert header.study
        assert len(header.facts) == 64
