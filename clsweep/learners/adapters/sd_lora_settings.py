from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting


class SDLoRASettings(HeadSettings):
    """SD-LoRA (Wu et al., 2025): a low-rank update for each task, whose magnitude later tasks learn anew."""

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
