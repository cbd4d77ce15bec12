"""The settings of the regularised learners. Checking a file reads these, so nothing here imports torch."""

from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.baselines.settings import LinearProbeSettings
from clsweep.learners.phases import BACKWARD_WITH_WEIGHTS, Passes, Phase, TaskOutline
from clsweep.learners.settings import HeadSettings, LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: The penalty and the Fisher information go over all the weights about this many times as often as an optimiser.
_OPTIMIZER_STEPS = 6


class LwFSettings(LinearProbeSettings):
    """Learning without Forgetting (Li and Hoiem, 2017), on the frozen backbone.

    It renews its teacher after every step, as released, so with `train.updates: 1` it distils nothing.

    Adam magnifies its rounding errors: after 21 updates the program's own logits differ by 0.07 between fp32 and
    float64. So it was compared with a head in float64, which only the test has.
    """

    distillation_weight: float = setting(0.2, "the weight of distillation, which needs train.updates above 1", ge=0)

    protocols = ("online",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"cutmix": 0.0}

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.distillation_weight": {"low": 0.05, "high": 5, "log": True}
        }


class EWCSettings(HeadSettings):
    """EWC++ (Chaudhry et al., 2018), with replay. The whole backbone trains.

    - It is told when a task ends. An update that overflows in fp16 stays out of the Fisher estimate.
    - Si-Blurry's latest code freezes the backbone, and takes two optimiser steps an update. We take one.
    - It runs in Si-Blurry's loop. In i-Blurry's own, each new class redraws the head's biases, resets its rate and
      drops its Adam state. There the rate also decays between new classes, and the first update stays out of the Fisher
      estimate.
    """

    penalty_weight: float = setting(100.0, "the weight of the pull towards the last task's weights", ge=0)
    fisher_rate: float = setting(0.5, "each update's share of the running Fisher information", gt=0, le=1)

    protocols = ("online",)

    def inert(self) -> set[str]:
        return set() if self.penalty_weight else {"fisher_rate"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.0003, "buffer": 500, "cutmix": 0.5}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True, sweeps=_OPTIMIZER_STEPS)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.penalty_weight": {"low": 1, "high": 1e4, "log": True}}


class SLCASettings(LearnerSettings):
    """Slow Learner with Classifier Alignment (Zhang et al., 2023). train.lr is the head's learning rate.

    It stores each class's feature mean and covariance, 2.4 MB a class on ViT-B. It predicts with a copy of the heads
    that is aligned, which means trained on features drawn from those statistics.

    - It follows the program where that differs from the paper: the final norm starts afresh, older means are scaled
      down, and logits are normalised task by task.
    - Unlike the program, it allows unequal tasks and classes of one image.
    - The program's crops keep at least 8% of an image, and ours 5%. On CIFAR-100 it also resizes bicubically and
      jitters the brightness.
    """

    backbone_lr: float = setting(
        0.0001, "the backbone's learning rate; 0 freezes it, with its final norm as pretrained", ge=0
    )
    fresh_norm: bool = setting(True, "reset the backbone's final norm before training, as released")
    decay_after: float = setting(
        0.9, "the share of the epochs after which both rates are ÷ 10; published: 0.8 on ImageNet-R", gt=0, le=1
    )
    align_epochs: int = setting(5, "epochs of alignment after each task but the first; 0 leaves it out", ge=0)
    align_lr: float = setting(0.01, "the initial learning rate of alignment", gt=0)

    protocols = ("task_aware",)
    needs_new_classes_because = "it freezes a class's head and statistics when that class's task ends"

    def inert(self) -> set[str]:
        return {key for key, used in (("fresh_norm", self.backbone_lr), ("align_lr", self.align_epochs)) if not used}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        sgd = {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005, "batch_size": 128}
        return {**sgd, "epochs": 50 if dataset.name == "imagenet_r" else 20}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        statistics = self.test_passes(task.task_aware) if self.align_epochs else Passes()
        return [Phase(passes=self.training_passes(task.task_aware), once=statistics)]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True) if self.backbone_lr else Passes(unprompted=1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 0.001, "high": 0.1, "log": True},
            "learner.backbone_lr": {"low": 1e-5, "high": 0.001, "log": True},
            "learner.align_lr": {"low": 0.001, "high": 0.05, "log": True},
        }
