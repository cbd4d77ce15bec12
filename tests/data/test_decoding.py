import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision.transforms import functional

from clsweep.data.decode.images import decode_all
from clsweep.errors import InputError
from tests.data.trees import encoded, png

RED = (200, 30, 30)


def decoded(content, side=4):
    class Picture:
        place = "cat/1.png"

        def read(self):
            return content

    [result] = decode_all(iter([Picture()]), side, {})
    if result.failure:
        raise InputError(result.failure)
    image = result.pixels
    assert (image.shape, image.dtype) == ((side, side, 3), np.uint8)
    return image.astype(int)


def flat(mode, colour):
    return Image.new(mode, (8, 8), colour)


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


MODES = {
    "grey": (encoded(flat("L", 90), "JPEG"), 90),
    "one bit": (encoded(flat("1", 1)), 255),
    "palette": (encoded(flat("RGB", RED).quantize(), "GIF"), RED),
    "transparent palette": (encoded(flat("RGB", RED).quantize(), transparency=0), 255),
    "opaque RGBA": (encoded(flat("RGBA", (*RED, 255))), RED),
    "transparent RGBA": (encoded(flat("RGBA", (*RED, 0))), 255),
    "half transparent grey": (encoded(flat("LA", (0, 128))), 127),
    "CMYK": (encoded(flat("RGB", RED).convert("CMYK"), "JPEG", quality=100), RED),
    "16-bit PNG": (encoded(flat("I;16", 90 * 257)), 90),
    "16-bit big-endian TIFF": (encoded(flat("I;16B", 90 * 257), "TIFF"), 90),
    "16-bit PGM": (encoded(flat("I;16", 90 * 257), "PPM"), 90),
    "float TIFF": (encoded(flat("F", 0.2), "TIFF"), 51),
    "WebP": (encoded(flat("RGB", RED), "WEBP", lossless=True), RED),
    "BMP": (encoded(flat("RGB", RED), "BMP"), RED),
}


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_keeps_its_colour(mode):
    content, colour = MODES[mode]
    assert np.abs(decoded(content) - colour).max() <= 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_exif_rotation_is_applied(kind):
    upright = ImageOps.colorize(Image.linear_gradient("L").resize((16, 24)), "black", "white")
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)
    assert np.abs(decoded(content, 16) - np.asarray(upright)[4:20]).max() <= 3


def with_segment(jpeg, marker, content):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content + jpeg[2:]


def with_chunk(file, kind, content, has_checksum=True, at=33):
    checksum = zlib.crc32(kind + content) if has_checksum else 0
    return file[:at] + struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum) + file[at:]


JPEG, PNG = encoded(noise(8, 8), "JPEG", dpi=(72, 72)), encoded(noise(8, 8))
SEGMENTS = {
    0xE1: [b"Exif\0\0", b"Exif\0\0II*\0\x08\0\0\0", b"http://ns.adobe.com/xap/1.0/\0"],
    0xE2: [b"ICC_PROFILE\0", b"MPF\0", b"FPXR\0"],
    0xED: [b"Photoshop 3.0\x008BIM"],
    0xFE: [b""],
}


def read_or_named(content):
    """Pillow gives up at some flaws in the metadata. None may change a pixel."""
    try:
        return decoded(content)
    except InputError as error:
        assert "cat/1.png" in str(error)
        return None


@given(st.sampled_from([(marker, start) for marker in SEGMENTS for start in SEGMENTS[marker]]), st.binary(max_size=40))
@example((0xE2, b"ICC_PROFILE\0"), b"")
def test_flawed_metadata_in_a_jpeg_changes_no_pixel(segment, rest):
    pixels = read_or_named(with_segment(JPEG, segment[0], segment[1] + rest))
    assert pixels is None or np.array_equal(pixels, decoded(JPEG))


@given(
    st.sampled_from([b"iCCP", b"eXIf", b"zTXt", b"iTXt", b"tEXt", b"pHYs", b"gAMA", b"sRGB", b"cHRM", b"acTL"]),
    st.binary(max_size=40),
    st.booleans(),
    st.sampled_from([33, len(PNG) - 12]),
)
def test_flawed_metadata_in_a_png_changes_no_pixel(kind, content, has_checksum, at):
    pixels = read_or_named(with_chunk(PNG, kind, content, has_checksum, at))
    assert pixels is None or np.array_equal(pixels, decoded(PNG))


def test_a_broken_exif_block_and_a_huge_colour_profile_are_no_obstacle():
    assert np.array_equal(decoded(with_segment(JPEG, 0xE1, b"Exif\0\0" + bytes(20))), decoded(JPEG))
    assert np.array_equal(decoded(with_chunk(PNG, b"iCCP", b"huge\0\0" + zlib.compress(bytes(2 << 20)))), decoded(PNG))


@pytest.mark.parametrize("exif", [bytes(20), b"II*\0\xff\xff\0\0", b"MM"])
def test_a_webp_is_read_whatever_its_exif(exif):
    assert np.array_equal(decoded(encoded(noise(8, 8), "WEBP", lossless=True, exif=exif)), decoded(PNG))


@pytest.mark.parametrize("tag", [34665, 34853, 40965, 34675, 700, 274, 282, 296])
@pytest.mark.parametrize(("kind", "value"), [(4, 0x7FFFFFF0), (4, 9), (2, 0x616263), (5, 8)])
def test_a_tiff_is_read_whatever_its_other_tags(tag, kind, value):
    file = encoded(noise(8, 8), "TIFF", tiffinfo={65000: 7})
    start = file.index(struct.pack("<H", 65000))
    flawed = file[:start] + struct.pack("<HHII", tag, kind, 1, value) + file[start + 12 :]
    assert np.array_equal(decoded(flawed), decoded(PNG))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_outlasts_a_flaw_elsewhere(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    sound = encoded(noise(8, 8), "JPEG", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(sound)))
    for content in (sound, with_segment(sound, 0xE2, b"MPF\0")):
        assert np.array_equal(decoded(content, 8), np.asarray(expected))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 24))
def test_scaling_and_cropping_match_torchvision(width, height, side):
    image = noise(width, height)
    expected = functional.center_crop(functional.resize(image, side), side)
    assert np.abs(decoded(encoded(image), side) - np.asarray(expected)).max() <= 1


def test_an_image_of_the_stored_size_is_untouched():
    assert np.array_equal(decoded(encoded(noise(32, 32)), 32), np.asarray(noise(32, 32)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    small = png(0)
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(InputError, match=r"cat/1\.png has more than 80,000,000 pixels"):
        decoded(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


UNREADABLE = {
    "empty": b"",
    "text": b"<html>404</html>",
    "truncated": encoded(noise(64, 64), "JPEG")[:1500],
    "PostScript": encoded(flat("RGB", RED), "EPS"),
    "truncated PNG": encoded(noise(64, 64))[:1500],
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unreadable_image_is_named(kind):
    with pytest.raises(InputError, match=r"Cannot read the image cat/1\.png"):
        decoded(UNREADABLE[kind])
