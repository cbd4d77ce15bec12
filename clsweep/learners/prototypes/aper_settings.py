from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import Passes
from clsweep.learners.prototypes.first_task_settings import FirstTaskSettings

_IMAGENET_R = {"lr": 0.05, "weight_decay": 0.005, "batch_size": 16, "epochs": 10}


class APERSettings(FirstTaskSettings):
    """APER with an adapter (Zhou et al., 2024): class means of the frozen feature joined to a first-task one."""

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return super().train_defaults(task_aware, dataset) | (_IMAGENET_R if dataset.name == "imagenet_r" else {})

    def absorbing_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1)
