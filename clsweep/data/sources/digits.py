"""The handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998)."""

import numpy as np

from clsweep.data.sources.collection import Collection, Rows

_WHITE = 16
_TEST_SHARE = 0.2


def read_digits() -> Collection:
    from sklearn.datasets import load_digits  # a second to import, which no other data set should pay

    digits = load_digits()
    grey_NSS = np.rint(digits.images * (255 / _WHITE)).astype(np.uint8)
    pixels_NSS3 = np.repeat(grey_NSS[..., None], 3, axis=-1)
    rows = Rows.of([(str(label), image) for label, image in zip(digits.target, pixels_NSS3, strict=True)])
    return Collection(*rows.hold_out(_TEST_SHARE))
