"""EWC++ (Chaudhry et al., 2018): weights that mattered at the last task's end are held near their values then.

W is every weight of the backbone, flattened.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Learner, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head
from clsweep.learners.regularizers.settings import EWCSettings


class EWC(Learner[Tensor]):
    settings: EWCSettings
    training_only = ("fisher_W", "has_fisher", "anchor")

    def __init__(self, settings: EWCSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.backbone = TrainableViT(self.vit)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        size = sum(weight.numel() for weight in self.backbone.parameters())
        self.fisher_W = nn.Buffer(torch.zeros(size))
        self.has_fisher = nn.Buffer(torch.tensor(False))
        self.anchor_W = nn.Buffer(torch.zeros(size))
        self.anchor_fisher_W = nn.Buffer(torch.zeros(size))

    def encode(self, batch: Batch) -> Tensor:
        return self.backbone(batch.images_B3SS)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        loss = super().loss(encoded, targets)
        return loss + self.penalty() if targets.task else loss

    def penalty(self) -> Tensor:
        moved_W = parameters_to_vector(self.backbone.parameters()) - self.anchor_W
        return self.settings.penalty_weight * (self.anchor_fisher_W * moved_W.square()).sum()

    def after_update(self, encoded: Tensor, targets: Targets) -> None:
        gradients = (torch.zeros_like(each) if each.grad is None else each.grad for each in self.backbone.parameters())
        squares_W = parameters_to_vector(gradients).square_()
        # In fp16 the loss scaler skips an update whose gradient overflowed, and so must the estimate.
        is_finite = squares_W.isfinite().all()
        rate = is_finite * torch.where(self.has_fisher, self.settings.fisher_rate, 1.0)
        self.fisher_W.lerp_(squares_W.nan_to_num_(posinf=0), rate)
        self.has_fisher.logical_or_(is_finite)

    def end_task(self, task: Task) -> None:
        self.anchor_W.copy_(parameters_to_vector(self.backbone.parameters()))
        self.anchor_fisher_W.copy_(self.fisher_W)
