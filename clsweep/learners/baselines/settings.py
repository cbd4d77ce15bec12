"""The settings of the baselines. Checking a file reads these, so nothing here imports torch."""

from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD_WITH_WEIGHTS, Passes, Phase, TaskOutline
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

_UNREAD = ("epochs", "logit_mask", "updates", "buffer", "eval_every", "eval_parts")


class LinearProbeSettings(HeadSettings):
    """A head on the frozen backbone: the control with no prompt.

    It is not `train.linear_probe`, which scores another learner's features.
    """

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {} if task_aware else {"cutmix": 0.5}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(unprompted=1)


class FinetuneSettings(HeadSettings):
    """Fine-tuning of the whole backbone. Task-aware, it is Pre+FT.

    Online, the MVP authors' scripts use a rate of 0.0003, far under the default. Si-Blurry's latest code freezes the
    backbone, and we train it.

    Task-aware, it is the DAP paper's baseline, at a constant rate and without the program's task mask.
    """

    later_weight_decay: float = setting(0.0002, "task-aware: replaces train.weight_decay after the first task", ge=0)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        if not task_aware:
            return {"cutmix": 0.5}
        sgd = {"optimizer": "sgd", "lr": 0.001, "weight_decay": 0.0005}
        return {**sgd, "batch_size": 128, "epochs": 20, "logit_mask": "seen"}

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if task_aware else {"learner.later_weight_decay"}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True)


class JointSettings(HeadSettings):
    """Joint training on all tasks' images at once: the upper bound of any scenario.

    It starts from the pretrained weights and follows a cosine schedule. Its defaults are ours. `trains: head` uses Adam
    at 0.005, and bounds only learners on frozen features. Neither form is a bound unless it trains long enough.

    It trains once, after the last task, so it has only last accuracies and a search cannot pause it. With T tasks,
    `every_task` costs about (T + 1) / 2 times as much. It never has forgetting, plasticity or `a_auc`. Tables mark it
    with †, and never as the best.
    """

    trains: Literal["backbone", "head"] = setting("backbone", "the backbone and the head, or the head alone")
    epochs: int = setting(20, "epochs a training, in either protocol", ge=1)
    every_task: bool = setting(False, "train anew at every task's end, for a_avg; otherwise once, for a_last alone")
    backbone_rate: float = setting(0.01, "the backbone's learning rate, as a share of train.lr", gt=0)
    balanced: bool = setting(True, "offset the classes' sizes in the loss, so that a long tail is not neglected")

    picks_rows = True

    def inert(self) -> set[str]:
        return {"backbone_rate"} if self.trains == "head" else set()

    def inert_in(self, task_aware: bool) -> set[str]:
        return {f"train.{key}" for key in _UNREAD}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        shared = {"batch_size": 128, "logit_mask": "seen"}  # the task mask would refuse tasks of one class
        if self.trains == "head":
            return shared | {"augment": "none"}  # so that each image's feature is computed once
        return shared | {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        epochs, images = self.epochs * (self.every_task or task.is_last), task.images + sum(task.old_counts)
        passes = self.training_passes(task.task_aware)
        if self.trains == "head" and train.is_plain:
            return [Phase("joint", epochs=epochs, images=images, passes=Passes(), once=passes)]
        return [Phase("joint", epochs=epochs, images=images, passes=passes)]

    def training_passes(self, task_aware: bool) -> Passes:
        if self.trains == "head":
            return Passes(unprompted=1)
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        backbone = {"learner.backbone_rate": {"low": 0.001, "high": 0.3, "log": True}}
        space = {"train.lr": {"low": 5e-4, "high": 0.05, "log": True}, "learner.head": ["linear", "cosine"]}
        return space | (backbone if self.trains == "backbone" else {})

    @property
    def is_scored_midway(self) -> bool:
        return self.every_task

    @property
    def only_metrics(self) -> tuple[str, ...]:
        """Each training starts afresh, so nothing is kept or forgotten."""
        return ("a_last", "a_domains", "probe_last", *("a_avg", "probe_avg") * self.every_task)

    def test_time_help(self, task_aware: bool) -> str | None:
        return "is an upper bound that trains on all tasks at once"
