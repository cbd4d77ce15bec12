"""Image files of any kind and size become square RGB arrays."""

import io
import itertools
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from clsweep.data.decode.levels import Levels, Span, as_bytes, deep_values, depth_of, levels_for, span_of
from clsweep.data.io.files import TransferError, reading
from clsweep.data.raw import EncodedImage, Picture
from clsweep.errors import InputError

MAX_PIXELS = 80_000_000

#: Pillow knows more, some of them by starting other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_PICTURES_PER_TASK = 16
_MAX_THREADS = 16
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Some editors write colour profiles above Pillow's default of 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20


@dataclass(frozen=True, slots=True)
class Decoded:
    #: side × side × 3, uint8.
    pixels: np.ndarray
    place: str = ""
    #: Of a deep image: its depth, and its lowest and highest value.
    deep: tuple[str, Span] | None = None
    #: Why it could not be read. Its pixels are then black.
    failure: str | None = None


def decode_all(pictures: Iterator[Picture], side: int, levels: Levels) -> Generator[Decoded, None, None]:
    """Decode in order on several threads (Pillow releases the GIL), never far ahead of the consumer."""

    def attempt(picture: Picture) -> Decoded:
        if isinstance(picture, np.ndarray):
            return Decoded(picture)
        try:
            return decode(picture, side, levels)
        except TransferError:
            raise
        except InputError as error:
            return Decoded(np.zeros((side, side, 3), np.uint8), picture.place, failure=str(error))

    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[list[Decoded]]] = deque()
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about metadata, and sizes that `decode` refuses anyway
        while task := list(itertools.islice(pictures, _PICTURES_PER_TASK)):
            pending.append(pool.submit(list, map(attempt, task)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def decode(picture: EncodedImage, side: int, levels: Levels) -> Decoded:
    with reading(f"the image {picture.place}"):
        return squared(_load(picture.read(), picture.place), side, levels, picture.place)


def squared(image: Image.Image, side: int, levels: Levels, place: str = "") -> Decoded:
    """A deep image of a depth that `levels` lacks is scaled by its own values."""
    deep, turned = None, _upright(image)
    if depth := depth_of(image):  # `convert` would clip these at 255
        values = deep_values(turned)
        deep = depth, span_of(values)
        turned = Image.fromarray(as_bytes(values, levels.get(depth) or levels_for(*deep)))
    return Decoded(np.asarray(_central_square(_as_rgb(turned), side)), place, deep)


def _load(content: bytes, place: str) -> Image.Image:
    too_large = f"The image {place} has more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down."
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except Image.UnidentifiedImageError:
        raise ValueError(f"it is damaged, or none of {', '.join(_FORMATS)}") from None
    if image.width * image.height > MAX_PIXELS:  # known from the header, so a huge image costs nothing to refuse
        raise InputError(too_large)
    if not isinstance(image.info.get("xmp", b""), bytes):  # a TIFF searches it for the orientation as it loads
        del image.info["xmp"]
    image.load()
    return image


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` would also write the EXIF block anew, and fail at any odd entry in it."""
    image.load()  # which turns a TIFF
    with suppress(Exception):  # a block that cannot be parsed gives no orientation
        if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
            return image.transpose(turn)
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _central_square(image: Image.Image, side: int) -> Image.Image:
    """torchvision's `Resize` then `CenterCrop`, in one step, so that a long thin image is never blown up whole."""

    def span(length: int) -> tuple[float, float]:
        resized = side * length // min(image.size)
        start = round((resized - side) / 2)
        return start * length / resized, (start + side) * length / resized

    (left, right), (top, bottom) = span(image.width), span(image.height)
    return image.resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))
