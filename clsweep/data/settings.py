"""The `dataset` section."""

from typing import Any, ClassVar, Literal

from clsweep.settings import Settings, setting

Colour = tuple[float, float, float]


class DatasetSettings(Settings):
    name: str
    source: str | None = setting(None, "a path or URL to read in place of the download", path=True)
    classes: int | None = setting(None, "keep the first N classes", ge=2)
    train_per_class: int | None = setting(None, "keep the first N training images of each class", ge=1)
    test_per_class: int | None = setting(None, "keep the first N test images of each class", ge=1)

    #: Mean and deviation, for `train.normalize: dataset`.
    statistics: ClassVar[tuple[Colour, Colour]] = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    autoaugment_policy: ClassVar[Literal["cifar10", "imagenet"]] = "imagenet"
    #: The central share of the stored image's side that is used, unless crops are drawn at random.
    view: ClassVar[float] = 1.0
    #: Defaults for the `train` section, above those of the scenario and the learner.
    train_defaults: ClassVar[dict[str, Any]] = {}

    def origin(self) -> dict[str, Any]:
        """The keys that decide what is prepared. The rest only select from it."""
        subset = ("classes", "train_per_class", "test_per_class")
        return {key: value for key, value in self.values().items() if key not in subset}

    def inert(self) -> set[str]:
        # The fingerprint stands for whatever these gave.
        return set(self.origin()) - {"name"}


class Cifar100(DatasetSettings):
    """CIFAR-100: 100 classes of 500 training and 100 test images, 32 pixels a side."""

    statistics = ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761))
    autoaugment_policy = "cifar10"


class Digits(DatasetSettings):
    """scikit-learn's 1,797 handwritten digits, 8 pixels a side. Needs no download."""

    train_defaults: ClassVar[dict[str, Any]] = {"augment": "none", "normalize": "backbone", "cutmix": 0.0}


DATASETS: dict[str, type[DatasetSettings]] = {"cifar100": Cifar100, "digits": Digits}
