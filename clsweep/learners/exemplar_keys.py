"""The settings that the learners with exemplars share. Nothing here imports torch."""

from typing import Any, Literal, NamedTuple

from clsweep.data.settings import DatasetSettings
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting

_VIT_GFLOP = 35


class Recipe(NamedTuple):
    """How a ResNet is trained."""

    smallest_side: int
    largest_side: int
    epochs: int
    milestones: tuple[int, ...]
    weight_decay: float
    augment: str
    #: Of one pass over an image of the papers' size: 32 and 224 pixels.
    gflop: float


# The smallest sides leave a last map of 2 × 2, so BatchNorm has a variance even in a batch of one image.
RECIPES = {
    "resnet32": Recipe(8, 64, 160, (80, 120), 0.0005, "crop_flip", 0.14),
    "resnet18": Recipe(64, 224, 90, (30, 60), 0.0001, "resized_crop", 3.6),
}


class ExemplarSettings(LearnerSettings):
    exemplars: int = setting(20, "images kept of each class", ge=1)

    protocols = ("task_aware",)
    picks_rows = True

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"optimizer": "sgd", "batch_size": 128, "logit_mask": "seen"}

    def passes(self, task_aware: bool) -> tuple[float, float]:
        return 4.0, 1.0  # forward, twice that backward, and the teacher


class ResNetSettings(ExemplarSettings):
    network: Literal["auto", "resnet32", "resnet18"] = setting(
        "auto", "trained from scratch; auto takes resnet32 for images of up to 64 pixels a side"
    )

    uses_vit = False
    one_worker_because = "its BatchNorm needs the whole batch"

    def network_for(self, side: int) -> str:
        if self.network != "auto":
            return self.network
        return "resnet32" if side <= RECIPES["resnet32"].largest_side else "resnet18"

    def image_size(self, stored: int) -> int:
        recipe = RECIPES[self.network_for(stored)]
        return min(max(stored, recipe.smallest_side), recipe.largest_side)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        recipe = RECIPES[self.network_for(round(dataset.stored_side() * dataset.view))]
        schedule = {"lr": 0.1, "epochs": recipe.epochs, "weight_decay": recipe.weight_decay}
        return (
            super().train_defaults(task_aware, dataset) | schedule | {"augment": recipe.augment, "normalize": "dataset"}
        )

    def passes(self, task_aware: bool) -> tuple[float, float]:
        share = RECIPES[self.network_for(32)].gflop / _VIT_GFLOP
        trained, tested = super().passes(task_aware)
        return share * trained, share * tested


class PlusPlusSettings(ResNetSettings):
    balance_epochs: int = setting(30, "epochs of the class-balanced ++ stage; 0 leaves it out", ge=0)
    balance_lr: float = setting(0.1, "the newest head's first rate in the ++ stage", gt=0)

    def inert(self) -> set[str]:
        return set() if self.balance_epochs else {"balance_lr"}
