"""The handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998)."""

from collections.abc import Callable
from importlib.metadata import distribution
from typing import Any, ClassVar

from clsweep.data.base_settings import DatasetSettings
from clsweep.data.io.workspace import Workspace
from clsweep.data.raw import Picture, RawDataset, Rows
from clsweep.errors import SettingError

_WHITE = 16
_TEST_SHARE = 0.2


class Digits(DatasetSettings):
    """scikit-learn's 1,797 handwritten digits, 8 pixels a side. Needs no download.

    The test set is a fixed fifth of each class.
    """

    usual_size = (10, 144, 36)
    train_defaults: ClassVar[dict[str, Any]] = {"augment": "none", "normalize": "backbone", "cutmix": 0.0}

    def stored_side(self) -> int:
        return 8

    def check(self) -> None:
        if self.source is not None:
            raise SettingError("dataset.source", f"{self.name} comes with scikit-learn and takes no source.")

    def read_source(self, workspace: Workspace) -> RawDataset:
        return RawDataset(*Rows.of(_digits()).hold_out(_TEST_SHARE))


class RotatedDigits(Digits):
    """The digits, dealt into four domains: upright, turned once, turned twice, and inverted. Needs no download.

    They are called upright, rotated_90, rotated_180 and inverted. The test set is a fixed fifth of each class.
    """

    usual_domains = ("upright", "rotated_90", "rotated_180", "inverted")

    def read_source(self, workspace: Workspace) -> RawDataset:
        """Each digit goes to one domain, so no domain holds a changed copy of another's image."""
        import numpy as np

        digits, names = sorted(_digits(), key=lambda row: row[0]), self.usual_domains
        changes: list[Callable[[Any], Any]] = [np.asarray, np.rot90, lambda image: np.rot90(image, 2), np.invert]
        dealt = {
            domain: [(label, changes[turn](image)) for label, image in digits[turn :: len(names)]]
            for turn, domain in enumerate(names)
        }
        return RawDataset(*Rows.of_domains(dealt).hold_out(_TEST_SHARE), domain_order=names)


def _digits() -> list[tuple[str, Picture]]:
    import numpy as np

    try:  # scikit-learn takes over a second to import, and its file a hundredth to read
        file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
        table = np.loadtxt(str(file), delimiter=",", dtype=int)
        values_NP, labels_N = table[:, :-1], table[:, -1]
    except OSError:
        from sklearn.datasets import load_digits

        values_NP, labels_N = load_digits(return_X_y=True)
    grey_NSS = np.rint(values_NP.reshape(-1, 8, 8) * (255 / _WHITE)).astype(np.uint8)
    pixels_NSS3 = np.repeat(grey_NSS[..., None], 3, axis=-1)
    return [(str(label), image) for label, image in zip(labels_N, pixels_NSS3, strict=True)]
