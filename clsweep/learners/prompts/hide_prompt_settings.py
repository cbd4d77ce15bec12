from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class HiDePromptSettings(LearnerSettings):
    """HiDe-Prompt (Wang et al., 2023). train.lr is the prompts' rate, and the head gets a tenth of it."""

    prefix_rows: int = setting(5, "a prompt's key and value rows a block; published: 20 on ImageNet-R", ge=1, le=1000)
    prompt_momentum: float = setting(0.01, "the share of the earlier prompts' mean in a task's prompt", ge=0, lt=1)
    contrast_weight: float = setting(0.1, "the weight of the contrastive loss; published: 0.5 on ImageNet-R", ge=0)
    lr_decay: Literal["step", "cosine"] = setting(
        "step", "of the prompts and the head; published: cosine on ImageNet-R"
    )
    decay_epochs: int = setting(30, "step: the epochs between divisions of the rates by 10", ge=1)
    centres: int = setting(10, "k-means clusters a class", ge=1, le=1000)
    align_epochs: int = setting(30, "epochs of alignment, for the head and for the predictor; 0 leaves it out", ge=0)
    align_lr: float = setting(0.005, "the head's first rate in alignment", gt=0)
    predictor_epochs: int = setting(20, "the task predictor's epochs on each task", ge=1)
    # The release scales its rates of 0.0005 and 0.005 by 24/256.
    predictor_lr: float = setting(0.000046875, "the task predictor's rate on each task", gt=0)
    predictor_align_lr: float = setting(0.00046875, "the task predictor's first rate in alignment", gt=0)

    protocols = ("task_aware",)
    min_depth = 5
    needs_new_classes_because = "it finds an image's task from its class"

    def inert(self) -> set[str]:
        unused = {"decay_epochs"} if self.lr_decay == "cosine" else set()
        return unused if self.align_epochs else unused | {"align_lr", "predictor_align_lr"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        epochs = 150 if dataset.name == "imagenet_r" else 50
        return {"lr": 0.0028125, "batch_size": 192, "clip_norm": 1.0, "epochs": epochs}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [
            Phase(passes=self.training_passes(task.task_aware), once=self.test_passes(task.task_aware)),
            Phase("predictor", epochs=self.predictor_epochs, passes=Passes(unprompted=1)),
        ]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 5e-4, "high": 0.05, "log": True},
            "learner.prefix_rows": [5, 20],
            "learner.contrast_weight": [0.001, 0.1, 0.5],
            "learner.predictor_lr": {"low": 2e-5, "high": 0.005, "log": True},
            "learner.predictor_align_lr": {"low": 2e-4, "high": 0.02, "log": True},
        }
