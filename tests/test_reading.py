"""Ordinary image files, arrays, and what goes wrong with them."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import encoded
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from lunglens.errors import FilmError, UnreadableError, UnsuitableError
from lunglens.images.folders import walk
from lunglens.images.geometry import Box
from lunglens.images.reading import read_radiograph


def deep(pixels, scale):
    return pixels.astype(np.uint16) * scale


CONTAINERS = {
    "jpeg": lambda p: encoded(p, "JPEG", quality=97),
    "progressive jpeg": lambda p: encoded(p, "JPEG", quality=97, progressive=True),
    "cmyk jpeg": lambda p: encoded(Image.fromarray(p).convert("CMYK"), "JPEG", quality=97),
    "16-bit png": lambda p: encoded(deep(p, 257)),
    "12 bits in a 16-bit png": lambda p: encoded(deep(p, 16)),
    "12 bits in a colour png": lambda p: cv2.imencode(".png", np.dstack([deep(p, 16)] * 3))[
        1
    ].tobytes(),
    "palette png": lambda p: encoded(Image.fromarray(p).convert("RGB").quantize(256)),
    "alpha png": lambda p: encoded(Image.fromarray(p).convert("RGBA")),
    "tiff": lambda p: encoded(p, "TIFF", compression="tiff_lzw"),
    "16-bit tiff": lambda p: encoded(deep(p, 64), "TIFF"),
    "float tiff": lambda p: encoded(p / np.float32(255), "TIFF"),
    "bmp": lambda p: encoded(p, "BMP"),
    "webp": lambda p: encoded(p, "WEBP", lossless=True, method=0),
    "array": lambda p: p,
    "float array": lambda p: p / 255,
    "colour array": lambda p: np.dstack([p] * 3),
    "pillow image": Image.fromarray,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_answer(model, chest, container):
    expected, found = model.predict(encoded(chest)), model.predict(CONTAINERS[container](chest))
    assert (found.label, found.width, found.height) == (expected.label, 920, 976)
    assert found.positive_probability == pytest.approx(expected.positive_probability, abs=0.04)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(chest, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    film = read_radiograph(encoded(np.rot90(chest), kind, exif=exif))
    assert film.size == (920, 976)
    assert np.abs(np.asarray(film.image, float) - read_radiograph(chest).image).mean() < 3


def test_a_marker_at_full_white_takes_no_contrast_from_12_bit_data(chest):
    pixels = deep(chest, 16)
    pixels[20:60, 20:60] = 65535
    assert len(np.unique(read_radiograph(encoded(pixels)).image)) > 200


def test_transparent_parts_are_black(chest):
    alpha = np.full_like(chest, 255)
    alpha[:, 460:] = 0
    assert np.asarray(read_radiograph(encoded(np.dstack((chest, alpha)))).image)[:, 240:].max() == 0


def test_a_small_film_in_a_wide_border_keeps_its_detail(chest):
    film = read_radiograph(encoded(np.pad(chest[::2, ::2], 900), "JPEG"))
    assert film.content.width == pytest.approx(460 / 2260, abs=0.02)
    assert film.content.width * film.image.width >= 224


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_truncated_files_are_errors(chest, kind):
    content = encoded(chest, kind)
    with pytest.raises(UnreadableError, match=r"truncated|damaged"):
        read_radiograph(content[: len(content) // 2])


@pytest.mark.parametrize("side", [10_001, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_over_large_image_is_refused_from_its_header(side):
    content = bytearray(encoded(np.zeros((8, 8), np.uint8)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableError, match="100 megapixels"):
        read_radiograph(bytes(content))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"Dear colleague", "not DICOM, JPEG"),
        ("no/such/film.png", "No such file"),
        (np.zeros((5, 200, 200)), "shape"),
        (np.full((200, 200), np.nan), "not numbers"),
        (42, "not a path"),
    ],
)
def test_errors_name_the_cause(model, source, cause):
    result = model.predict(source)
    assert (result.status, result.label, result.probabilities) == ("error", None, None)
    assert cause in result.reason


def test_stacks_and_heic_photos_are_unsuitable(chest):
    stack = encoded(chest, "TIFF", save_all=True, append_images=[Image.fromarray(chest)])
    with pytest.raises(UnsuitableError, match="multi-frame"):
        read_radiograph(stack)
    with pytest.raises(UnsuitableError, match="export the film"):
        read_radiograph(b"\0\0\0\x18ftypheic" + bytes(200))


@given(st.sampled_from(["JPEG", "PNG", "BMP", "WEBP"]), st.integers(0, 400), st.binary(max_size=8))
def test_damage_gives_a_film_or_a_film_error(chest, kind, place, junk):
    content = encoded(chest[::16, ::16], kind)
    try:
        film = read_radiograph(content[:place] + junk + content[place + len(junk) :])
    except FilmError as error:
        outcome = str(error)
    else:
        outcome = film.image.mode
    assert outcome


def test_folders_are_walked_past_clutter_and_loops(tmp_path):
    films = ["1.2.840.5", "Version/film", "a/IM000001", "b/film.JPG"]
    for name in [*films, ".DS_Store", "__MACOSX/._a", "a/Thumbs.db", "DICOMDIR", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert list(walk(str(tmp_path))) == [str(tmp_path / name) for name in films]


boxes = st.builds(Box, *[st.floats(0, 0.4)] * 2, *[st.floats(0.6, 1)] * 2)


@given(boxes, boxes)
def test_relative_undoes_part(outer, inner):
    assert outer.relative(outer.part(inner)) == pytest.approx(inner)


def test_deep_tiffs_keep_their_tones(chest):
    twelve = chest.astype(np.uint16) * 16
    in_colour = cv2.imencode(".tif", np.dstack([twelve] * 3))[1].tobytes()
    white_is_zero = encoded(4095 - twelve, "TIFF", tiffinfo={262: 0})
    for content in (in_colour, white_is_zero):
        shown = np.asarray(read_radiograph(content, side=10_000).image)
        assert np.corrcoef(shown.ravel(), chest.ravel())[0, 1] > 0.9999
