"""Which values of a deep image, of 16 or 32 bits, become black and white.

One scale serves all of a data set's images of one depth, so that a dark image stays darker than the rest.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import SAMPLEFORMAT, TiffImageFile

FLOATING = "floating-point"
DEPTHS = ("16-bit", "32-bit", FLOATING)

#: Cameras with 8, 10 or 12 bits write them into files of 16 or 32.
_INTEGER_WHITES = (255, 1023, 4095, 65535)
_UNSIGNED = (1,)


class Span(NamedTuple):
    low: float
    high: float


#: The values of black and white, by depth.
Levels = dict[str, Span]


def depth_of(image: Image.Image) -> str | None:
    """None for 8 bits."""
    return "16-bit" if image.mode.startswith("I;16") else {"I": "32-bit", "F": FLOATING}.get(image.mode)


def full_scale(depth: str) -> Span:
    return Span(0, 1 if depth == FLOATING else 65535)


def levels_for(depth: str, values: Span) -> Span:
    """The usual scale that holds these values, or else the values' own."""
    if values.low < 0:
        return Span(values.low, values.high if values.high > values.low else 0)
    whites = _INTEGER_WHITES if depth != FLOATING else (1, 255) if values.high >= 64 else (1,)
    return Span(0, next((white for white in whites if values.high <= white), values.high))


def deep_values(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    # Pillow has no unsigned 32 bits, and hands the upper half over as negative.
    if (
        image.mode == "I"
        and isinstance(image, TiffImageFile)
        and image.tag_v2.get(SAMPLEFORMAT, _UNSIGNED) == _UNSIGNED
    ):
        values = values.view(np.uint32)
    return values.astype(np.float32)


def span_of(values: np.ndarray) -> Span:
    finite = values[np.isfinite(values)]
    return Span(float(finite.min()), float(finite.max())) if finite.size else Span(0, 0)


def as_bytes(values: np.ndarray, levels: Span) -> np.ndarray:
    """What is not a number becomes black."""
    within = np.nan_to_num(values, nan=levels.low).clip(*levels)
    return np.rint((within - levels.low) * (255 / (levels.high - levels.low))).astype(np.uint8)
