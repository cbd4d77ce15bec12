"""The settings of the learners with exemplars. Checking a file reads these, so nothing here imports torch."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.learners.phases import BACKWARD_WITH_WEIGHTS, Network, Passes, Phase, TaskOutline
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: Of a network that trains in other phases.
FORWARD = Passes(own=1, trains_weights=True, sweeps=0)
SMALL_CLASS = 10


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
    """A learner that trains on a few kept images of each class with every new task, and distils from a copy of itself.

    The DAP paper compares with it but gives no schedule, so the defaults are those of its program.
    """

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
    """A learner that trains a ResNet from scratch.

    It trains on one worker, and ignores the `backbone` section. `train.lr` and `train.epochs` govern only a task's
    first stage.

    - `resnet32` takes images of up to 64 pixels, and divides the rate by 10 after a half and three quarters of the
      epochs.
    - `resnet18` takes up to 224, and does so after each third. It was not compared with the program, and its
      augmentation is our choice.
    - `zero_init` is on because otherwise `eeil_pp` diverges on short schedules.
    """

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
    """A learner with a class-balanced last stage.

    The ++ stage (Liu et al., 2022) trains the newest head, and a factor for each class's logit, on balanced batches.
    The sampler of those batches was not compared with the program's.
    """

    balance_epochs: int = setting(30, "epochs of the class-balanced ++ stage; 0 leaves it out", ge=0)
    balance_lr: float = setting(0.1, "the newest head's initial learning rate in the ++ stage", gt=0)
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


class ICaRLSettings(ExemplarSettings):
    """Pre+iCaRL: iCaRL (Rebuffi et al., 2017) on a pretrained ViT, all of which trains.

    It distils a softmax, as the program does, where the original uses sigmoids. A class that comes back keeps exemplars
    from each of its tasks. To compare with LAMDA-PILOT's figures, set `total_exemplars: 2000`.
    """

    later_weight_decay: float = setting(0.0002, "replaces train.weight_decay from the second task on", ge=0)
    total_exemplars: int = setting(
        0, "above 0, the classes share this many, in place of `exemplars` each", ge=0, neutral=0
    )

    def inert(self) -> set[str]:
        return {"exemplars"} if self.total_exemplars else set()

    def own_memory(self, train: TrainSettings) -> int:
        return self.total_exemplars

    def kept(self, task: TaskOutline) -> int:
        return min(self.total_exemplars, sum(task.old_counts)) if self.total_exemplars else super().kept(task)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return super().train_defaults(task_aware, dataset) | {"lr": 0.001, "epochs": 20, "weight_decay": 0.0005}


class BiCSettings(ResNetSettings):
    """Bias Correction (Wu et al., 2019), on a ResNet.

    It holds out fewer images of a class when none would be left to train on, so with one image a class it corrects
    nothing.
    """

    held_out: int = setting(2, "of each class's exemplars, those that only fit the correction", ge=1)
    bias_epochs: int = setting(200, "epochs that fit the correction; 0 leaves it out", ge=0)
    bias_lr: float = setting(0.1, "the learning rate that fits the correction", gt=0)

    needs_new_classes_because = "it corrects the bias of new classes against old ones"

    def check(self) -> None:
        if self.held_out >= self.exemplars:
            cause = f"holding out {self.held_out} of a class's {self.exemplars} exemplars leaves none to rehearse."
            raise SettingError("learner.held_out", cause)

    def inert(self) -> set[str]:
        return set() if self.bias_epochs else {"bias_lr"}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        [main], old = super().declare_phases(task, train), sum(min(self.held_out, n - 1) for n in task.old_counts)
        held = old + min(self.held_out * task.new_classes, task.images - task.new_classes)
        bias = Phase("bias", epochs=self.bias_epochs, frozen_encoder=True, images=held, passes=FORWARD)
        main = replace(main, images=task.images + self.kept(task) - held)
        return [main, bias] if task.index else [main]


class EEILSettings(PlusPlusSettings):
    """EEIL++: End-to-End Incremental Learning (Castro et al., 2018) on a ResNet, then a class-balanced stage.

    It distils every old head, and runs the ++ stage for 30 epochs. The program skips the latest old head, and stops
    after one epoch.
    """

    finetune_epochs: int = setting(40, "epochs on the exemplars and as many new images; 0 leaves them out", ge=0)
    finetune_lr: float = setting(0.001, "the learning rate of those epochs", gt=0)
    first_stage_form: Literal["steady", "released"] = setting(
        "steady",
        "released: the main phase does not distil the latest old head, and fine-tuning has its milestones",
        neutral="steady",
    )

    needs_new_classes_because = "it gives each task a head of its own classes, and distils each head apart"

    def inert(self) -> set[str]:
        return super().inert() | (set() if self.finetune_epochs else {"finetune_lr"})

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        (main, balance), kept = super().declare_phases(task, train), self.kept(task)
        images = kept + min(kept, task.images)
        finetune = Phase("finetune", epochs=self.finetune_epochs, images=images, passes=main.passes)
        return [main, finetune, balance] if task.index else [main, balance]


class LUCIRSettings(PlusPlusSettings):
    """LUCIR++: a unified classifier by rebalancing (Hou et al., 2019) on a ResNet, then a class-balanced stage.

    With `skip_small_tasks`, an ascending order can begin on a random backbone. The program was compared under torch 2.
    By our reading, older versions would also decay its old factors.
    """

    flat_weight: float | Literal["auto"] = setting(
        "auto", "of the feature's distance to the teacher's; auto is 5 on resnet32 and 10 on resnet18", ge=0
    )
    margin: float = setting(0.5, "of the ranking loss", ge=0)
    skip_small_tasks: bool = setting(False, "as released, a task of at most 10 images a class gets only the ++ stage")

    needs_new_classes_because = "it trains only the new classes' head, and ranks the old classes against them"

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        main, balance = super().declare_phases(task, train)
        is_small = task.images <= SMALL_CLASS * task.new_classes
        return [balance] if is_small and self.skip_small_tasks else [main, balance]


class PODNetSettings(ResNetSettings):
    """Pooled Outputs Distillation (Douillard et al., 2020), on a ResNet.

    It uses cross-entropy, to which the original's margin loss reduces. It has neither PyCIL's spatial weight of 5 nor
    its balanced fine-tuning. Our `resnet18` has torchvision's stem, and drops the ReLU after every residual sum.
    """

    proxies: int = setting(10, "vectors that stand for each class", ge=1, le=1000)
    spatial_weight: float = setting(3.0, "of the distance between maps; that between features has 1", ge=0)
    padded_shortcuts: bool = setting(
        False, "a shortcut widens by zeros and not by a convolution, as in the released resnet32", neutral=False
    )

    needs_new_classes_because = "it trains only the new classes' proxies, and divides by the number of those classes"
