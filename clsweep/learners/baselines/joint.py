"""Joint training: all the images so far, shuffled together, from the pretrained weights. It is the upper bound.

N images, C classes.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.baselines.settings import JointSettings
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head, cosine_decay


class Joint(Learner[Tensor]):
    settings: JointSettings
    training_only = ("rows_N", "log_counts_C")

    def __init__(self, settings: JointSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.backbone = TrainableViT(self.vit) if settings.trains == "backbone" else None
        self.rows_N: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.log_counts_C = nn.Buffer(torch.zeros(setup.classes))

    def begin_task(self, task: Task) -> None:
        rows_N = torch.cat([self.rows_N.cpu(), task.rows]).unique()
        self.rows_N = rows_N.to(self.rows_N.device)
        if self.settings.balanced:
            self.log_counts_C.copy_(
                task.data.labels_N[rows_N].bincount(minlength=self.setup.classes).clamp(min=1).log()
            )
        self.head.load_state_dict(Head(self.vit.width, self.setup.classes, self.settings.head).state_dict())
        if self.backbone is not None and self.settings.every_task and task.index > 0:
            self.backbone.load_state_dict(TrainableViT(self.vit).state_dict())

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        groups: list[dict[str, Any]] = [{"params": list(self.head.parameters())}]
        if self.backbone is not None:
            rate = self.settings.backbone_rate * self.setup.train.lr
            groups.append({"params": list(self.backbone.parameters()), "lr": rate})
        return replace(phase, rows=self.rows_N.cpu(), optimizer=partial(self.make_optimizer, groups))

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return cosine_decay(epoch, self.settings.epochs)

    def encode(self, batch: Batch) -> Tensor:
        return batch.features_BD if self.backbone is None else self.backbone(batch.images_B3SS)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        """The balanced softmax (Ren et al., 2020), which is plain cross-entropy where the classes are equal in size."""
        return replace(targets, allowed_C=targets.seen_C).cross_entropy(self.logits(encoded) + self.log_counts_C)
