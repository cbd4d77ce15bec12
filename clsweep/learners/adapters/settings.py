"""The settings of the low-rank learners. Checking a file reads these, so nothing here imports torch."""

from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: A pass that also sums each block's xxᵀ, in forward passes.
_STATISTICS = 1.1


class OnlineLoRASettings(HeadSettings):
    """Online-LoRA (Wei et al., 2025): a new low-rank update at each plateau of the loss, and replay of hard batches.

    When the recent losses are low and level, it folds its update BA into the weights and begins another. The thresholds
    bound a sum over batches, so tune them again for another number of classes or batches. Each task's end records the
    `plateaus`. With none, the method is plain LoRA with a little replay.

    It replays 256 images by default, so tables list it as having a memory. It cannot use CutMix, and several workers
    save little.

    - `fold_form: paper` changes no logit. `released` is the authors' Si-Blurry program, and `released_disjoint` their
      Disjoint one.
    - `importance_form: paper` is the mean squared gradient of the four hardest images' loss. That reading is ours, so
      tune `penalty_weight`. `released` takes the gradient of the highest logit in one softmax over the hardest batch.
    - `full_window: false`, as released, lets the first loss be a plateau.
    - The Si-Blurry program pairs losses with the wrong batches. We pair them as the Disjoint program does, and were
      checked against that loop.
    """

    rank: int = setting(4, "of the update to each block's query and value", ge=1, le=1000)
    hard_batches: int = setting(4, "whole batches that the hard buffer holds, and every update replays", ge=1, le=100)
    penalty_weight: float = setting(2000.0, "λ, the weight of the pull of important entries towards zero", ge=0)
    window: int = setting(5, "recent losses that a plateau is judged by", ge=1, le=10_000)
    plateau_mean: float = setting(5.2, "a plateau's mean is below this; a loss is summed over all its batches", ge=0)
    plateau_variance: float = setting(0.02, "a plateau's variance is below this", ge=0)
    full_window: bool = setting(True, "look for no plateau until the window is full")
    masked: bool = setting(False, "apply train.logit_mask; otherwise all classes compete, unseen ones too")
    fold_form: Literal["paper", "released", "released_disjoint"] = setting(
        "paper", "add BA to the weight, or A and B to a stored A and B; released_disjoint also restarts A at zero"
    )
    importance_form: Literal["paper", "released"] = setting(
        "paper", "from the hardest samples' cross-entropies, or from the hardest batch's highest logit"
    )

    protocols = ("online",)

    def inert(self) -> set[str]:
        return set() if self.penalty_weight else {"importance_form"}

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if self.masked else {"train.logit_mask"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.0002, "batch_size": 64, "updates": 1, "augment": "crop_flip"}

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if train.cutmix:
            raise SettingError("train.cutmix", f"{self.name} keeps hard images with one label each. Set it to 0.")

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=(1 + BACKWARD) * (1 + self.hard_batches))

    def own_memory(self, train: TrainSettings) -> int:
        return self.hard_batches * (train.batch_size + min(train.buffer, train.batch_size))

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 1e-4, "high": 0.01, "log": True},
            "learner.masked": [False, True],
            "learner.head": ["linear", "cosine"],
            "learner.penalty_weight": {"low": 1, "high": 1e4, "log": True},
            "learner.plateau_mean": {"low": 1, "high": 15, "log": True},
            "learner.plateau_variance": {"low": 0.005, "high": 0.5, "log": True},
        }


class InfLoRASettings(HeadSettings):
    """InfLoRA (Liang and Li, 2024): a low-rank update for each task, in directions that old tasks do not use.

    Before each task, the update BA gets as A the leading directions of the task's inputs that earlier tasks do not use.
    If too few are free, the rest of A is zero. Only B and the head train. There is one head, so `train.weight_decay`
    would shrink the old classes' rows.

    - We measure those inputs on unaugmented images, and the program on augmented ones.
    - As released, the cosine schedule lags by one epoch.
    - The program tests on the whole image, resized bilinearly, and `train.test_view: whole` does so bicubically. Its
      crops keep at least 8% of an image, and ours 5%.
    """

    rank: int = setting(10, "of a task's update to each block's key and value", ge=1, le=1000)
    threshold: float = setting(
        0.95,
        "ε, the share of a task's input that is protected; it rises towards 1; published: 0.98 on ImageNet-R",
        gt=0,
        le=1,
    )

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.0005, "batch_size": 128, "epochs": 50 if dataset.name == "imagenet_r" else 20}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        once = Passes(own=_STATISTICS * (1 if task.is_last else 2))
        return [Phase(passes=self.training_passes(task.task_aware), once=once)]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "train.lr": {"low": 1e-4, "high": 0.01, "log": True},
            "learner.rank": [4, 10, 16],
            "learner.threshold": [0.9, 0.95, 0.98, 0.99],
        }


class SDLoRASettings(HeadSettings):
    """SD-LoRA (Wu et al., 2025): a low-rank update for each task, whose magnitude later tasks learn anew.

    As released, it leaves the current update unnormalised and keeps a constant rate. It has no limit of 20 tasks, and
    no variants of falling rank. There is one head, so `train.weight_decay` would shrink the old classes' rows.
    """

    rank: int = setting(10, "of a task's update to each block's query and value", ge=1, le=1000)
    magnitude: float = setting(0.8, "every α as a task begins", gt=0)

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        lr = 0.01 if dataset.name == "imagenet_r" else 0.008
        return {"optimizer": "sgd", "lr": lr, "batch_size": 128, "epochs": 20}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.rank": [4, 10, 16]}
