"""Fine-tuning: the backbone and the head train, and nothing guards against forgetting. Task-aware, it is Pre+FT."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.baselines.settings import FinetuneSettings
from clsweep.learners.batch import Batch
from clsweep.learners.parts import Head


class Finetune(Learner[Tensor]):
    settings: FinetuneSettings

    def __init__(self, settings: FinetuneSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.backbone = TrainableViT(self.vit)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        decay = self.settings.later_weight_decay if task.index else self.setup.train.weight_decay
        return phase if phase.stream else replace(phase, optimizer=partial(self.make_optimizer, weight_decay=decay))

    def encode(self, batch: Batch) -> Tensor:
        return self.backbone(batch.images_B3SS)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)
