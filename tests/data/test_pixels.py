"""Deep images keep their contrast, and unreadable ones are all named or all skipped."""

import struct

import numpy as np
import pytest
from PIL import Image

from clsweep.engine.predictor import _pixels
from clsweep.errors import InputError, SettingError
from tests.data.trees import encoded, grey, parquet, pets, png, prepare, write

RAMP = np.linspace(0, 1, 16).reshape(4, 4)
FOLDERS = ("train/a", "train/b", "test/a", "test/b")


def tiff(values, kind):
    file = encoded(Image.fromarray(values.astype(kind).view("i4") if kind == "u4" else values.astype(kind)), "TIFF")
    signed, unsigned = (struct.pack("<HHIH", 339, 3, 1, sample_format) for sample_format in (2, 1))
    return file.replace(signed, unsigned) if kind == "u4" else file


def ramps(kind, low, high):
    """The second image is a twentieth as bright as the others."""
    shares = (1, 0.05, 1, 1)
    return {
        f"{at}/0.tif": tiff(low + RAMP * share * (high - low), kind) for at, share in zip(FOLDERS, shares, strict=True)
    }


@pytest.fixture
def prepared(store, tmp_path):
    return lambda tree, **keys: prepare(store, "folder", write(tmp_path / "source", tree), **keys)


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        *(("u2", 0, high) for high in (255, 1023, 4095, 65535)),
        *(("i4", 0, high) for high in (255, 4095, 65535, 10**6)),
        *(("f4", 0, high) for high in (1, 7, 255, 30_000)),
        *(("u4", 0, 2**32 - 1), ("i4", -1024, 3071), ("f4", -1, 1)),
    ],
)
def test_deep_images_fill_the_scale_and_a_dark_one_stays_dark(prepared, tmp_path, kind, low, high):
    result = prepared(ramps(kind, low, high))
    bright, dark = result.pixels("train")
    assert np.abs(bright[..., 0] - 255 * RAMP).max() <= 1
    assert np.abs(dark[..., 0] - 255 * 0.05 * RAMP).max() <= 1
    assert ("became black" in result.notes) == ((low, high) not in [(0, 1), (0, 65535)])
    assert np.array_equal(_pixels(tmp_path / "source/train/b/0.tif", result.manifest), dark)


@pytest.mark.parametrize(("low", "high"), [(0, 9000), (30_000, 30_300)])
def test_a_narrow_range_is_noted_and_the_keys_stretch_it(prepared, low, high):
    assert "nearly black or flat" in prepared(ramps("u2", low, high)).notes
    result = prepared(ramps("u2", low, high), black_level=low, white_level=high)
    assert np.abs(result.pixels("test")[..., 0] - 255 * RAMP).max() <= 1


def test_one_hot_pixel_does_not_hide_that_the_rest_came_out_black(prepared):
    tree = ramps("u2", 0, 4095) | {"train/a/hot.tif": tiff(65535 * (RAMP == 1), "u2")}
    assert "4 of its 5 images came out nearly black" in prepared(tree).notes


def test_dark_images_of_eight_bits_are_left_as_they_are_and_noted(prepared):
    result = prepared({f"{folder}/0.png": png(3) for folder in FOLDERS})
    assert result.pixels("train").max() == 3
    assert "nearly black" in result.notes


def test_what_is_not_a_number_becomes_black(prepared):
    result = prepared({f"{folder}/0.tif": tiff(np.where(RAMP < 0.5, np.nan, 1), "f4") for folder in FOLDERS})
    assert np.array_equal(result.pixels("train")[0, ..., 0], 255 * (RAMP > 0.5))


@pytest.mark.parametrize("keys", [{"black_level": 1}, {"white_level": 0}, {"black_level": 9, "white_level": 9}])
def test_levels_that_leave_no_range_are_refused(prepared, keys):
    with pytest.raises(SettingError, match="_level"):
        prepared(pets(), **keys)


def test_every_unreadable_image_is_named_at_once(prepared):
    bad = {f"{split}/dog/bad{n}.jpg": b"<html>" for split in ("train", "test") for n in range(40)}
    with pytest.raises(InputError, match=r"80 images .* dataset\.skip_unreadable") as caught:
        prepared(pets() | bad)
    assert all(place in str(caught.value) for place in bad)


def test_skipping_gives_what_deleting_would(store, tmp_path):
    sound = {f"{name}/{shade}.png": grey(shade) for name in "ab" for shade in range(1, 6)}
    source = write(tmp_path / "flawed", sound | {"a/0.png": b"", "b/2b.png": png(1)[:45]})
    (source / "a/3b.png").symlink_to("gone.png")
    result = prepare(store, "folder", source, skip_unreadable=True)
    assert result.manifest == prepare(store, "folder", write(tmp_path / "sound", sound)).manifest
    assert "3 unreadable images: 'a/0.png', 'a/3b.png', 'b/2b.png'" in result.notes


def test_unreadable_rows_are_skipped_too(store, tmp_path):
    tree = {"all.parquet": parquet([b"junk", 1, 2, None, 3, 4], label=list("aaabbb"))}
    result = prepare(store, "parquet", write(tmp_path / "source", tree), skip_unreadable=True)
    assert result.rows == {"train": [("a", 1), ("b", 3)], "test": [("a", 2), ("b", 4)]}
    assert "all.parquet, row 0" in result.notes and "all.parquet, row 3" in result.notes
