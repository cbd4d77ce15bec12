"""The field's data sets."""

from typing import Any, ClassVar, Literal

from clsweep.data.settings.base import DatasetSettings, Download, FromFiles
from clsweep.errors import SettingError
from clsweep.settings import setting
from clsweep.store.origins import Part
from clsweep.store.stamps import first_stamp


class Cifar100(FromFiles):
    """CIFAR-100: 100 classes of 500 training and 100 test images, 32 pixels a side."""

    download = Download("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")
    usual_size = (100, 500, 100)
    statistics = ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761))
    autoaugment_policy = "cifar10"

    def stored_side(self) -> int:
        return 32


class Cifar10(FromFiles):
    """CIFAR-10: 10 classes of 5,000 training and 1,000 test images, 32 pixels a side."""

    download = Download("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")
    usual_size = (10, 5000, 1000)
    statistics = ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    autoaugment_policy = "cifar10"

    def stored_side(self) -> int:
        return 32


class Digits(DatasetSettings):
    """scikit-learn's 1,797 handwritten digits, 8 pixels a side. Needs no download."""

    usual_size = (10, 144, 36)
    train_defaults: ClassVar[dict[str, Any]] = {"augment": "none", "normalize": "backbone", "cutmix": 0.0}

    def stored_side(self) -> int:
        return 8

    def check(self) -> None:
        if self.source is not None:
            raise SettingError("dataset.source", f"{self.name} comes with scikit-learn and takes no source.")


class RotatedDigits(Digits):
    """The digits, dealt into four domains: upright, turned once, turned twice, and inverted. Needs no download."""

    usual_domains = ("upright", "rotated_90", "rotated_180", "inverted")


class TinyImageNet(FromFiles):
    """Tiny-ImageNet: 200 classes of 500 training and 50 test images, 64 pixels a side."""

    download = Download("http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de")
    usual_size = (200, 500, 50)
    statistics = ((0.4802, 0.4481, 0.3975), (0.2302, 0.2265, 0.2262))

    def stored_side(self) -> int:
        return 64


class ImageNetR(FromFiles):
    """ImageNet-R: 30,000 renditions of 200 ImageNet classes, stored at 256 pixels a side."""

    split: Literal["auto", "si_blurry", "folders", "lists"] = setting(
        "auto", "which images are the test set; auto takes the lists, or else the source's folders, or else si_blurry"
    )
    train_list: str | None = setting(None, "a text file with the path of a training image on each line", path=True)
    test_list: str | None = setting(None, "a text file with the path of a test image on each line", path=True)

    download = Download(
        "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar", "a61312130a589d0ca1a8fca1f2bd3337"
    )
    usual_size = (200, 120, 30)
    view = 224 / 256

    def stored_side(self) -> int:
        return 256

    def check(self) -> None:
        super().check()
        lists = {"dataset.train_list": self.train_list, "dataset.test_list": self.test_list}
        uses_lists = self.split == "lists" or (self.split == "auto" and any(lists.values()))
        for key, path in lists.items():
            if uses_lists and not path:
                raise SettingError(key, "a split by lists needs both train_list and test_list.")
            if path and not uses_lists:
                raise SettingError(key, f"the split {self.split} reads no list. Set dataset.split to lists.")
        if self.split == "folders" and self.source is None:
            raise SettingError("dataset.source", "the split folders needs a source with train and test folders.")

    def origin(self) -> dict[str, Any]:
        # Stored pointers are filed under these stamps. `_parts` knows a list that was only moved or touched.
        return super().origin() | {key: [path, first_stamp(path)] for key, path in self._lists().items()}

    def _parts(self) -> dict[str, Part]:
        return super()._parts() | {key: Part(path, form="text") for key, path in self._lists().items()}

    def _lists(self) -> dict[str, str]:
        return {key: path for key, path in self._places().items() if key != "source"}
