"""Pre+iCaRL (Rebuffi et al., 2017): tune a pretrained ViT with distillation, and predict the nearest prototype.

B batch, C classes, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.backbones.vit import TrainableViT
from clsweep.learners.base import Setup, Task
from clsweep.learners.batch import Targets
from clsweep.learners.distillation.exemplars import Compared, ExemplarLearner, by_class
from clsweep.learners.distillation.settings import ICaRLSettings
from clsweep.learners.distillation.task_heads import LinearHeads
from clsweep.learners.parts import distillation, pairwise_cosine


class ICaRL(ExemplarLearner):
    settings: ICaRLSettings
    training_only = (*ExemplarLearner.training_only, "network.heads.", "herd_sizes")

    def __init__(self, settings: ICaRLSettings, setup: Setup) -> None:
        assert setup.vit is not None
        super().__init__(settings, setup, TrainableViT(setup.vit), LinearHeads(setup.classes, setup.vit.width))
        self.prototypes_CD = nn.Buffer(torch.zeros(setup.classes, setup.vit.width))
        #: With `total_exemplars`: how many each class holds from each of its tasks.
        self.herd_sizes: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def task_optimizer(self, task: Task, **overrides: float) -> Optimizer:
        decay = self.settings.later_weight_decay if task.index else self.setup.train.weight_decay
        return super().task_optimizer(task, weight_decay=decay, **overrides)

    def logits(self, encoded: Compared) -> Tensor:
        """Among vectors of unit length, the nearest has the highest cosine."""
        return pairwise_cosine(encoded.features_BD, self.prototypes_CD)

    def loss(self, encoded: Compared, targets: Targets) -> Tensor:
        logits_BC, old = self.network.heads(encoded.features_BD), self.old_classes
        loss = targets.cross_entropy(logits_BC)
        if targets.task == 0:
            return loss
        return loss + distillation(logits_BC[:, old], self.teacher.heads(encoded.teacher_BD)[:, old])

    def keep_exemplars(self, task: Task) -> None:
        if self.settings.total_exemplars:
            self._share_exemplars(task)
        else:
            super().keep_exemplars(task)

    def _share_exemplars(self, task: Task) -> None:
        old, new = self.herd_sizes.tolist(), by_class(task.rows, task.data.labels_N)
        share = max(1, self.settings.total_exemplars // (len(old) + len(new)))  # a prototype needs an exemplar
        # Herding ranks its choices, so the first of them are the best smaller set.
        herds = [rows[:share] for rows in self.exemplar_rows.cpu().split(old)]
        herds += [self.herded(task, rows, share) for rows in new]
        self.exemplar_rows = torch.cat(herds).to(self.exemplar_rows)
        self.herd_sizes = torch.tensor([len(rows) for rows in herds]).to(self.herd_sizes)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        rows = self.exemplar_rows.cpu()
        unit_ND, labels_N = F.normalize(task.data.encode(self, rows).features_BD, dim=-1), task.data.labels_N[rows]
        for label in labels_N.unique().tolist():
            self.prototypes_CD[label] = F.normalize(unit_ND[labels_N == label].mean(dim=0), dim=0)
