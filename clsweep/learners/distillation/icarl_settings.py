from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.distillation.exemplar_settings import ExemplarSettings
from clsweep.learners.phases import TaskOutline
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class ICaRLSettings(ExemplarSettings):
    """Pre+iCaRL: iCaRL (Rebuffi et al., 2017) on a pretrained ViT, all of which trains."""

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
