from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.learners.prototypes.adapter_settings import TUNING_DEFAULTS, TUNING_PASSES, AdapterSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

_IMAGENET_R = {"lr": 0.05, "weight_decay": 0.005, "batch_size": 16}


class EASESettings(AdapterSettings):
    """EASE (Zhou et al., 2024): adapters for each task, and class means in the space of each."""

    alpha: float = setting(0.1, "α, the total weight of the other tasks' spaces in a class's score", ge=0)

    protocols = ("task_aware",)
    needs_new_classes_because = "it scores each class mainly in the space of the one task that brought it"

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return TUNING_DEFAULTS | {"lr": 0.025} | (_IMAGENET_R if dataset.name == "imagenet_r" else {})

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [Phase(passes=TUNING_PASSES, once=Passes(own=task.index + 1))]

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, own_per_earlier_task=1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.alpha": {"low": 0.01, "high": 3, "log": True}}
