"""DICOM's pixel pipeline, with DCMTK as the independent answer."""

import subprocess

import numpy as np
import pydicom
import pytest
from helpers import dicom, program, saved
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames

from lunglens.errors import UnreadableError, UnsuitableError
from lunglens.images import tones
from lunglens.images.reading import read_radiograph


def shown(source):
    return np.asarray(read_radiograph(source, side=10_000).image, float)


def likeness(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def table(values, first=0, bits=16):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, bits])
    item.add_new("LUTData", "OW", values.astype("<u2").tobytes())
    return [item]


def twelve(pixels):
    return pixels.astype(np.uint16) * 16


CURVE = np.linspace(0, 1, 4096) ** 0.5 * 65535
WINDOW = {"WindowCenter": [2000, 100], "WindowWidth": [2500, 50]}
# How to build each, and how to ask dcmj2pnm for the same display
ENCODINGS = {
    "8 bit": (dicom, []),
    "12 bit": (lambda p: dicom(twelve(p), 12), []),
    "signed": (lambda p: dicom(twelve(p).astype(np.int16) - 2048, 12), []),
    "monochrome1": (lambda p: dicom(4095 - twelve(p), 12, "MONOCHROME1"), []),
    "monochrome1, inverse": (
        lambda p: dicom(4095 - twelve(p), 12, "MONOCHROME1", PresentationLUTShape="INVERSE"),
        [],
    ),
    "inverse": (lambda p: dicom(255 - p, PresentationLUTShape="INVERSE"), []),
    "window": (lambda p: dicom(twelve(p), 12, **WINDOW), ["+Wi", "1"]),
    "sigmoid": (lambda p: dicom(twelve(p), 12, VOILUTFunction="SIGMOID", **WINDOW), ["+Wi", "1"]),
    "rescale, window": (
        lambda p: dicom(4095 - twelve(p), 12, RescaleSlope=-1, RescaleIntercept=4095, **WINDOW),
        ["+Wi", "1"],
    ),
    "modality lut": (lambda p: dicom(twelve(p), 12, ModalityLUTSequence=table(CURVE)), []),
    "voi lut": (lambda p: dicom(twelve(p), 12, VOILUTSequence=table(CURVE)), ["+Wl", "1"]),
    "voi lut of 8 bits": (
        lambda p: dicom(twelve(p), 12, VOILUTSequence=table(np.arange(4096) ** 2 >> 16, bits=8)),
        ["+Wl", "1"],
    ),
    "window of width 0": (lambda p: dicom(twelve(p), 12, WindowCenter=0, WindowWidth=0), []),
    "rgb": (lambda p: dicom(np.dstack([p] * 3), photometric="RGB"), []),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_display_matches_dcmtk(chest, tmp_path, encoding):
    build, options = ENCODINGS[encoding]
    path = saved(build(chest), tmp_path / "IM000001")
    subprocess.run([program("dcmj2pnm"), *options, path, tmp_path / "shown.pnm"], check=True)
    assert likeness(shown(path), Image.open(tmp_path / "shown.pnm").convert("L")) > 0.9995


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if "lut" not in name])
def test_bones_come_out_bright(chest, encoding):
    assert likeness(shown(ENCODINGS[encoding][0](chest)), chest) > 0.95


@pytest.mark.parametrize(
    "command",
    [["dcmcrle"], ["dcmcjpeg", "+e1"], ["dcmcjpeg", "+el"], ["dcmcjpls"]]
    + [["dcmconv", option] for option in ("+tb", "+td", "+ti")]
    + [["dcmconv", "+ti", "-F"]],  # no preamble
    ids=" ".join,
)
def test_lossless_syntaxes_change_nothing(chest, tmp_path, command):
    plain = saved(dicom(twelve(chest), 12), tmp_path / "plain")
    subprocess.run([program(command[0]), *command[1:], plain, tmp_path / "packed"], check=True)
    assert np.array_equal(shown(tmp_path / "packed"), shown(plain))


@pytest.mark.parametrize("option", ["+eb", "+e1"])
def test_jpeg_is_read_whole_or_not_at_all(chest, tmp_path, option):
    plain, packed = saved(dicom(chest), tmp_path / "plain"), tmp_path / "packed"
    subprocess.run([program("dcmcjpeg"), option, plain, packed], check=True)
    assert likeness(shown(packed), chest) > 0.999
    dataset = pydicom.dcmread(packed)
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    dataset.PixelData = encapsulate([frame[: len(frame) // 2]])
    with pytest.raises(UnreadableError, match="truncated"):
        read_radiograph(dataset)


def test_jpeg_2000_matches_its_original(rg1):
    assert np.array_equal(shown(get_testdata_file("RG1_J2KR.dcm", download=False)), shown(rg1))


def test_padding_is_black_and_takes_no_contrast(chest):
    stored = np.pad(4095 - twelve(chest), 300, constant_values=60_000)
    film = dicom(stored, 16, "MONOCHROME1")
    film.add_new("PixelPaddingValue", "US", 60_000)
    pixels = shown(film)
    assert pixels[:300].max() == 0
    assert np.ptp(pixels[300:-300, 300:-300]) > 240


def test_non_square_pixels_give_the_same_answer(model, chest):
    squeezed = dicom(np.asarray(Image.fromarray(chest).reduce((1, 2))), PixelSpacing=[0.4, 0.2])
    assert read_radiograph(squeezed).pixel_aspect == 2
    expected = model.predict(chest).positive_probability
    assert model.predict(squeezed).positive_probability == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "CT"}, "CT"),
        ({"ViewPosition": "LL"}, "lateral"),
        ({"PatientOrientation": ["A", "F"]}, "lateral"),
        ({"BodyPartExamined": "KNEE"}, "KNEE"),
        ({"NumberOfFrames": 2}, "multi-frame"),
        ({"PresentationIntentType": "FOR PROCESSING"}, "FOR PROCESSING"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "FOR PROCESSING"),
    ],
)
def test_tags_refuse(chest, tags, cause):
    with pytest.raises(UnsuitableError, match=cause):
        read_radiograph(dicom(chest, **tags))


@pytest.mark.parametrize("name", ["RG1_UNCR.dcm", "RG1_J2KR.dcm"])
@pytest.mark.parametrize("length", [140, 700, 100_000])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_off_file_is_an_error(name, length):
    with open(get_testdata_file(name, download=False), "rb") as file:  # noqa: PTH123
        content = file.read(length)
    with pytest.raises(UnreadableError, match="truncated"):
        read_radiograph(content)


def test_size_is_checked_before_decoding(chest):
    with pytest.raises(UnreadableError, match="100 megapixels"):
        read_radiograph(dicom(chest, Rows=20_000, Columns=20_000))


@pytest.mark.parametrize(
    ("tags", "years"),
    [
        ({"PatientAge": "018M"}, 1.5),
        ({"PatientAge": "042Y"}, 42),
        ({"PatientBirthDate": "20200101", "StudyDate": "20230102"}, 3),
        ({}, None),
    ],
)
def test_age(chest, tags, years):
    assert read_radiograph(dicom(chest, **tags)).age == pytest.approx(years, abs=0.01)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("rows", [801, 807])
def test_reduced_decoding_shows_the_same_film(chest, tmp_path, signed, rows):
    pixels = chest[:rows, :803].astype("i2" if signed else "u2") * 16 - 2048 * signed
    film = dicom(pixels, 12, WindowCenter=2048 - 2048 * signed, WindowWidth=3000)
    whole = np.asarray(read_radiograph(film, side=1000).image.reduce(4), float)
    assert np.abs(read_radiograph(film, side=200).image - whole).mean() < 0.5
    film.compress(uid.JPEG2000Lossless)
    coarse = read_radiograph(film, side=200)
    assert coarse.size == (803, rows)
    assert 0.5 < np.abs(coarse.image - whole).mean() < 4  # a wavelet's filter is not a plain mean


@given(
    arrays(
        st.sampled_from(["u1", "<u2", ">i2"]),
        array_shapes(min_dims=2, max_dims=2, min_side=4, max_side=20),
    ),
    st.sampled_from([2, 4]),
)
def test_reducing_agrees_with_pillow(values, factor):
    expected = np.asarray(Image.fromarray(values.astype("f")).reduce(factor))
    assert np.abs(tones.reduce(values, factor) - expected).max() <= 0.51


def test_padding_survives_a_reduction(chest):
    film = dicom(np.pad(twelve(chest), 101, constant_values=60_000), 16, PixelPaddingValue=60_000)
    expected = np.asarray(Image.fromarray(shown(film).astype("f")).reduce(4))
    film.compress(uid.JPEG2000Lossless)
    assert np.abs(np.asarray(read_radiograph(film).image) - expected).max() <= 1
