from typing import Literal

from clsweep.learners.distillation.exemplar_settings import PlusPlusSettings
from clsweep.learners.phases import Phase, TaskOutline
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

SMALL_CLASS = 10


class LUCIRSettings(PlusPlusSettings):
    """LUCIR++: a unified classifier by rebalancing (Hou et al., 2019) on a ResNet, then a class-balanced stage."""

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
