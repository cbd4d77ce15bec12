"""An image's pixels, whatever state its metadata is in. Pillow gives up at a flaw in either."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags, Image

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PNG_PIXELS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_EXIF, _JPEG_SCAN = 0xE1, 0xDA
#: Comments, and the application segments but JFIF's and Adobe's, which say how the colours are coded.
_JPEG_METADATA = {0xFE, *range(0xE1, 0xEE), 0xEF}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` would also write the EXIF block anew, and fail at any odd entry in it."""
    image.load()  # which turns a TIFF
    with suppress(Exception):  # a block that cannot be parsed gives no orientation
        if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
            return image.transpose(turn)
    return image


def with_less_metadata(content: bytes) -> Iterator[bytes]:
    """The same PNG or JPEG file with no metadata but EXIF, which holds the orientation; then with none."""
    for keeps_exif in (True, False):
        if content.startswith(_PNG):
            yield _PNG + b"".join(_png_chunks(content, _PNG_PIXELS | ({b"eXIf"} if keeps_exif else set())))
        elif content.startswith(_JPEG):
            yield _JPEG + b"".join(_jpeg_segments(content, _JPEG_METADATA - ({_EXIF} if keeps_exif else set())))


def _png_chunks(content: bytes, kept: set[bytes]) -> Iterator[bytes]:
    file = io.BytesIO(content[len(_PNG) :])
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        rest = file.read(length + 4)
        if kind in kept:
            yield head + rest


def _jpeg_segments(content: bytes, dropped: set[int]) -> Iterator[bytes]:
    start = len(_JPEG)
    while len(head := content[start : start + 4]) == 4 and head[0] == 0xFF and head[1] != _JPEG_SCAN:
        end = start + 2 + int.from_bytes(head[2:])
        if head[1] not in dropped:
            yield content[start:end]
        start = end
    yield content[start:]
