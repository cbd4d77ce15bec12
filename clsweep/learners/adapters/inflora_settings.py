from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: A pass that also sums each block's xxᵀ, in forward passes.
_STATISTICS = 1.1


class InfLoRASettings(HeadSettings):
    """InfLoRA (Liang and Li, 2024): a low-rank update for each task, in directions that old tasks do not use."""

    rank: int = setting(10, "of a task's update to each block's key and value", ge=1, le=1000)
    threshold: float = setting(0.95, "ε, the share of a task's input that is protected; it rises towards 1", gt=0, le=1)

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
