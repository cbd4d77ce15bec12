from typing import Literal

from clsweep.learners.distillation.exemplar_settings import PlusPlusSettings
from clsweep.learners.phases import Phase, TaskOutline
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class EEILSettings(PlusPlusSettings):
    """EEIL++: End-to-End Incremental Learning (Castro et al., 2018) on a ResNet, then a class-balanced stage."""

    finetune_epochs: int = setting(40, "epochs on the exemplars and as many new images; 0 leaves them out", ge=0)
    finetune_lr: float = setting(0.001, "the rate of those epochs", gt=0)
    first_stage_form: Literal["steady", "released"] = setting(
        "steady",
        "released: the main phase does not distil the latest old head, and fine-tuning has its milestones",
        neutral="steady",
    )

    needs_new_classes_because = "it gives each task a head of its own classes, and distils each head apart"

    def inert(self) -> set[str]:
        return super().inert() | (set() if self.finetune_epochs else {"finetune_lr"})

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        (main, balance), kept = super().declare_phases(task, train), self.kept(task)
        images = kept + min(kept, task.images)
        finetune = Phase("finetune", epochs=self.finetune_epochs, images=images, passes=main.passes)
        return [main, finetune, balance] if task.index else [main, balance]
