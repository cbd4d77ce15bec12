"""SLCA (Zhang et al., 2023): the backbone learns slowly, and a copy of the heads is aligned on Gaussian features.

B batch, N images, T tasks, G Gaussians (one a class), D width, C classes.
"""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.gaussians import Gaussians, align
from clsweep.learners.parts import Head
from clsweep.learners.regularizers.settings import SLCASettings

DRAWS_A_CLASS, TEMPERATURE = 256, 0.1


class SLCA(Learner[Tensor]):
    settings: SLCASettings
    training_only = ("head.", "unaligned.", "gaussians.", "has_class_TC")

    def __init__(self, settings: SLCASettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # Each spans all classes. The first trains, the second keeps the finished tasks' rows, and the third predicts.
        self.head = self._new_head()
        self.unaligned = self._new_head().requires_grad_(False)
        self.aligned = self._new_head().requires_grad_(False)
        self.gaussians = Gaussians(self.vit.width, full=True)
        self.has_class_TC = nn.Buffer(torch.zeros(setup.tasks, setup.classes, dtype=torch.bool))
        self.backbone = TrainableViT(self.vit) if settings.backbone_lr else None
        if self.backbone is not None and settings.fresh_norm:
            model = self.backbone.vit.model
            final = "fc_norm" if isinstance(model.norm, nn.Identity) else "norm"
            setattr(model, final, nn.LayerNorm(self.vit.width))

    def begin_task(self, task: Task) -> None:
        self.has_class_TC[task.index, task.new_classes] = True
        self.head.load_state_dict(self._new_head().state_dict())

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        groups: list[dict[str, object]] = [{"params": list(self.head.parameters())}]
        if self.backbone is not None:
            groups.append({"params": list(self.backbone.parameters()), "lr": self.settings.backbone_lr})
        return replace(phase, optimizer=partial(self.make_optimizer, groups))

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return 0.1 if epoch / self.setup.train.epochs >= self.settings.decay_after else 1.0

    def encode(self, batch: Batch) -> Tensor:
        return batch.features_BD if self.backbone is None else self.backbone(batch.images_B3SS)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.aligned(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        return targets.cross_entropy(torch.where(targets.old_C, self.unaligned(encoded), self.head(encoded)))

    def end_task(self, task: Task) -> None:
        for kept, trained in zip(self.unaligned.parameters(), self.head.parameters(), strict=True):
            kept[task.new_classes] = trained[task.new_classes]
        self.aligned.load_state_dict(self.unaligned.state_dict())
        if self.settings.align_epochs:
            self._store_statistics(task)
            if task.index > 0:
                self._align(task.index + 1)

    def _store_statistics(self, task: Task) -> None:
        data, labels_N = task.data, task.data.labels_N[task.rows]
        features_ND = data.frozen_features(task.rows) if self.backbone is None else data.encode(self, task.rows)
        self.gaussians.add([(label, features_ND[labels_N == label]) for label in labels_N.unique().tolist()])

    def _align(self, tasks: int) -> None:
        has_class_TC = self.has_class_TC[:tasks]
        tasks_G = has_class_TC[:, self.gaussians.labels_G].int().argmax(dim=0)
        scales_G1 = 0.9 + 0.1 * (tasks_G[:, None] + 1) / tasks  # γ: an older mean is pulled further towards 0
        draw_epoch = partial(self.gaussians.batches, len(self.gaussians), DRAWS_A_CLASS, scales_G1)
        loss = partial(normalised_cross_entropy, has_class_TC)
        align(self.aligned, draw_epoch, loss, self.settings.align_epochs, self.settings.align_lr)

    def _new_head(self) -> Head:
        return Head(self.vit.width, self.setup.classes)


def normalised_cross_entropy(has_class_TC: Tensor, logits_BC: Tensor, labels_B: Tensor) -> Tensor:
    """Over these tasks' classes, with a sample's logits divided by the mean length of their parts, one a task."""
    lengths_B1 = (logits_BC[:, None] * has_class_TC).norm(dim=-1).mean(dim=1, keepdim=True) + 1e-7
    scaled_BC = logits_BC / (TEMPERATURE * lengths_B1)
    return F.cross_entropy(scaled_BC.masked_fill(~has_class_TC.any(dim=0), -torch.inf), labels_B)
