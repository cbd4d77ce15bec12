"""The handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998)."""

from collections.abc import Callable

import numpy as np

from clsweep.data.settings import RotatedDigits
from clsweep.data.sources.collection import Collection, Rows

_WHITE = 16
_TEST_SHARE = 0.2
_CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "upright": lambda image: image,
    "rotated_90": np.rot90,
    "rotated_180": lambda image: np.rot90(image, 2),
    "inverted": np.invert,
}


def read_digits() -> Collection:
    return Collection(*Rows.of(_digits()).hold_out(_TEST_SHARE))


def read_rotated_digits() -> Collection:
    """Each digit goes to one domain, so no domain holds a changed copy of another's image."""
    digits, names = sorted(_digits(), key=lambda row: row[0]), RotatedDigits.usual_domains
    dealt = {
        domain: [(label, _CHANGES[domain](image)) for label, image in digits[turn :: len(names)]]
        for turn, domain in enumerate(names)
    }
    return Collection(*Rows.of_domains(dealt).hold_out(_TEST_SHARE), domain_order=names)


def _digits() -> list[tuple[str, np.ndarray]]:
    from sklearn.datasets import load_digits  # a second to import, which no other data set should pay

    digits = load_digits()
    grey_NSS = np.rint(digits.images * (255 / _WHITE)).astype(np.uint8)
    pixels_NSS3 = np.repeat(grey_NSS[..., None], 3, axis=-1)
    return [(str(label), image) for label, image in zip(digits.target, pixels_NSS3, strict=True)]
