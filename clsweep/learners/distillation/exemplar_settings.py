"""The settings that the learners with exemplars share. Nothing here imports torch."""

from typing import Any, Literal, NamedTuple

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD_WITH_WEIGHTS, Network, Passes, Phase, TaskOutline
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: Of a network that trains in other phases.
FORWARD = Passes(own=1, trains_weights=True, sweeps=0)


class Recipe(NamedTuple):
    """How a ResNet is trained."""

    smallest_side: int
    largest_side: int
    epochs: int
    milestones: tuple[int, ...]
    weight_decay: float
    augment: str
    #: The papers' images, and the network's size on those.
    usual_side: int
    network: Network


# The smallest sides leave a last map of 2 × 2, so BatchNorm has a variance even in a batch of one image.
RECIPES = {
    "resnet32": Recipe(8, 64, 160, (80, 120), 0.0005, "crop_flip", 32, Network(0.14e9, 33, 0.47e6)),
    "resnet18": Recipe(64, 224, 90, (30, 60), 0.0001, "resized_crop", 224, Network(3.6e9, 20, 11.2e6)),
}


class ExemplarSettings(LearnerSettings):
    exemplars: int = setting(20, "images kept of each class", ge=1)

    protocols = ("task_aware",)
    picks_rows = True

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"optimizer": "sgd", "batch_size": 128, "logit_mask": "seen"}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True)

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        """A teacher joins from the second task on, and herding encodes each image once."""
        passes = Passes(own=1 + BACKWARD_WITH_WEIGHTS + (task.index > 0), trains_weights=True)
        return [Phase(images=task.images + self.kept(task), passes=passes, once=FORWARD)]

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        """For SGD: from scratch, or from pretrained weights."""
        low, high = (1e-4, 0.02) if self.uses_vit else (0.005, 0.3)
        return {"train.lr": {"low": low, "high": high, "log": True}, "train.weight_decay": [0.0001, 0.0005, 0.002]}

    def kept(self, task: TaskOutline) -> int:
        """The exemplars of the earlier tasks. If this one brings no new class, each of those is taken to have all."""
        visits = 1 if task.new_classes else task.index
        return sum(min(count, visits * self.exemplars) for count in task.old_counts)


class ResNetSettings(ExemplarSettings):
    network: Literal["auto", "resnet32", "resnet18"] = setting(
        "auto", "trained from scratch; auto takes resnet32 for images of up to 64 pixels a side"
    )
    zero_init: bool = setting(True, "each block starts as its shortcut; false is as released", neutral=True)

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

    def own_network(self, side: int) -> Network:
        recipe = RECIPES[self.network_for(side)]
        return recipe.network._replace(flops=recipe.network.flops * (side / recipe.usual_side) ** 2)


class PlusPlusSettings(ResNetSettings):
    balance_epochs: int = setting(30, "epochs of the class-balanced ++ stage; 0 leaves it out", ge=0)
    balance_lr: float = setting(0.1, "the newest head's first rate in the ++ stage", gt=0)
    balance_form: Literal["steady", "released"] = setting(
        "steady",
        "released: the factors decay and start at the head's rate, and a cosine's scale trains",
        neutral="steady",
    )

    def inert(self) -> set[str]:
        return set() if self.balance_epochs else {"balance_lr", "balance_form"}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        images, epochs = task.images + self.kept(task), self.balance_epochs
        balance = Phase("balance", epochs=epochs, frozen_encoder=True, images=images, passes=FORWARD)
        return [*super().declare_phases(task, train), balance]
