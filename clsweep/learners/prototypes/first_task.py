"""First-task adaptation (Zhou et al., 2023): adapters train on the first task, and are then frozen for good."""

from typing import ClassVar

from torch import Tensor

from clsweep.backbones.edits import Adapter
from clsweep.learners.base import Phase, Setup, Task, TrainingData
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import cosine_decay
from clsweep.learners.prototypes.adapters import Adapters
from clsweep.learners.prototypes.closed_form import ClosedForm
from clsweep.learners.prototypes.first_task_settings import FirstTaskSettings


class FirstTaskAdapted(ClosedForm):
    """If its settings do not adapt, it has no parameters and reads only frozen features."""

    settings: FirstTaskSettings
    training_only: ClassVar[tuple[str, ...]] = ("adapters.head_",)

    def __init__(self, settings: FirstTaskSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.adapters = Adapters(self.vit, settings, setup.classes) if settings.adapts else None

    def edits(self, batch: Batch) -> list[Adapter]:
        return [] if self.adapters is None else self.adapters.edits(batch)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        assert self.adapters is not None
        return self.adapters.loss(encoded, targets)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return cosine_decay(epoch, self.setup.train.epochs)

    def features(self, rows: Tensor, data: TrainingData) -> Tensor:
        return super().features(rows, data) if self.adapters is None else data.encode(self, rows)
