"""Fine-tuning: the backbone and the head train, and nothing guards against forgetting. Task-aware, it is Pre+FT."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.finetune_settings import FinetuneSettings
from clsweep.learners.parts import Head


class Finetune(Learner[Tensor]):
    settings: FinetuneSettings

    def __init__(self, settings: FinetuneSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.backbone = TrainableViT(self.vit)

    def phases(self, task: Task) -> Iterator[Phase]:
        if self.setup.task_aware:
            decay = self.settings.later_weight_decay if task.index else self.setup.train.weight_decay
            yield Phase(optimizer=partial(self.make_optimizer, weight_decay=decay))
        else:
            yield Phase(stream=True)

    def encode(self, batch: Batch) -> Tensor:
        return self.backbone(batch.images_B3SS)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)
