"""Image files of any kind and size become square RGB arrays."""

import io
import itertools
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

from clsweep.data.sources.collection import Picture
from clsweep.data.sources.files import reading
from clsweep.errors import InputError

MAX_PIXELS = 80_000_000

#: Pillow knows more, some of them by starting other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_PICTURES_PER_TASK = 16
_MAX_THREADS = 16


def decode_all(pictures: Iterator[Picture], side: int) -> Generator[np.ndarray, None, None]:
    """Decode in order on several threads (Pillow releases the GIL), never far ahead of the consumer."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[list[np.ndarray]]] = deque()
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about metadata, and sizes that `decode` refuses anyway
        while task := list(itertools.islice(pictures, _PICTURES_PER_TASK)):
            pending.append(pool.submit(list, map(decode, task, itertools.repeat(side))))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def decode(picture: Picture, side: int) -> np.ndarray:
    """side × side × 3, uint8."""
    if isinstance(picture, np.ndarray):
        return picture
    with reading(f"the image {picture.place}"):
        return square_pixels(_open(picture.read(), picture.place), side)


def square_pixels(image: Image.Image, side: int) -> np.ndarray:
    """Turns `image` upright in place."""
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(_central_square(_as_rgb(image), side))


def _open(content: bytes, place: str) -> Image.Image:
    """Reads the header alone, so a huge image costs nothing to refuse."""
    too_large = f"The image {place} has more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down."
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except Image.UnidentifiedImageError:
        raise ValueError(f"it is damaged, or none of {', '.join(_FORMATS)}") from None
    if image.width * image.height > MAX_PIXELS:
        raise InputError(too_large)
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
        white = 1 if image.mode == "F" else 65535
        values = np.asarray(image, dtype=np.float32)
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values are not all between 0 and {white}")
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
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
