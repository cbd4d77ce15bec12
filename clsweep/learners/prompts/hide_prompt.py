"""HiDe-Prompt (Wang et al., 2023): a prompt a task, a predictor that picks it, and heads aligned on Gaussian features.

B batch, N images, T tasks, K centres, D width, C classes.
"""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.backbones.edits import Prefix
from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.gaussians import Gaussians, align
from clsweep.learners.kmeans import clusters
from clsweep.learners.parts import Head, cosine_decay, uniform_parameter
from clsweep.learners.prompts.common import PromptLearner
from clsweep.learners.prompts.settings import HiDePromptSettings

BLOCKS, TEMPERATURE, COSINE_FLOOR = 5, 0.8, 1e-5
#: Features in a step of alignment.
HEAD_DRAWS, PREDICTOR_DRAWS = 120, 24


class Predictor(nn.Module):
    """Scores the classes from the unprompted feature."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(Head(width, 2 * width), nn.GELU(), Head(2 * width, width))
        self.norm, self.head = nn.LayerNorm(width), Head(width, classes)

    def forward(self, features_BD: Tensor) -> Tensor:
        return self.head(self.norm(features_BD + self.mlp(features_BD)))


class HiDePrompt(PromptLearner[Tensor]):
    settings: HiDePromptSettings
    overridable = ("route", "classification_loss", "contrastive_loss", "predictor_loss")
    training_only = ("prompted.", "unprompted.", "centres_KD")

    def __init__(self, settings: HiDePromptSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width = self.vit.width
        self.head, self.predictor = Head(width, setup.classes), Predictor(width, setup.classes)
        #: The current task's. It starts as the last one's, and joins `finished` when the task ends.
        self.prompt = uniform_parameter(BLOCKS, 2, settings.prefix_rows, width)
        self.finished: Tensor = nn.Buffer(torch.zeros(0, *self.prompt.shape))
        self.task_of_class_C = nn.Buffer(torch.full((setup.classes,), -1))
        self.prompted, self.unprompted = Gaussians(width, full=False), Gaussians(width, full=False)
        self.centres_KD: Tensor = nn.Buffer(torch.zeros(0, width))

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        if phase.name != "predictor":
            return replace(phase, optimizer=self._prompt_optimizer)
        parameters, lr = list(self.predictor.parameters()), self.settings.predictor_lr
        return replace(phase, optimizer=partial(self.make_optimizer, parameters, lr=lr))

    def _prompt_optimizer(self) -> Optimizer:
        head = {"params": list(self.head.parameters()), "lr": self.setup.train.lr / 10}
        optimizer = self.make_optimizer([{"params": [self.prompt]}, head])
        if self.settings.lr_decay == "cosine":
            optimizer.register_step_pre_hook(_raise_to_floor)
        return optimizer

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        if phase.name == "predictor":
            return 1.0
        lagged = max(0, epoch - 1)  # as released
        if self.settings.lr_decay == "cosine":
            return cosine_decay(lagged, self.setup.train.epochs)
        return 0.1 ** (lagged // self.settings.decay_epochs)

    def edits(self, batch: Batch) -> list[Prefix]:
        if batch.phase == "predictor":
            return []
        if batch.task == len(self.finished):  # in training, and for the task's statistics
            return [Prefix(block, prefix) for block, prefix in enumerate(self.mixed_prompt())]
        tasks_B1 = self.route(batch.features_BD)[:, None]
        return [Prefix(block, pool, chosen_BK=tasks_B1) for block, pool in enumerate(self.finished.unbind(dim=1))]

    def mixed_prompt(self) -> Tensor:
        if not len(self.finished):
            return self.prompt
        return self.prompt.lerp(self.finished.mean(dim=0), self.settings.prompt_momentum)

    def route(self, features_BD: Tensor) -> Tensor:
        """Each test image's task, from its frozen feature: that of the class which `predictor` names."""
        return self.task_of_class_C[self._seen_only(self.predictor(features_BD)).argmax(dim=-1)]

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        if targets.phase == "predictor":
            return self.predictor_loss(encoded, targets)
        contrast = self.contrastive_loss(encoded, targets)
        return self.classification_loss(encoded, targets) + self.settings.contrast_weight * contrast

    def contrastive_loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        """Keeps the features apart, from one another and from `centres_KD`. `contrast_weight` multiplies it."""
        rows_ND = torch.cat([self.centres_KD, encoded])
        return F.cross_entropy(rows_ND @ rows_ND.T / TEMPERATURE, torch.arange(len(rows_ND), device=encoded.device))

    def predictor_loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        """The whole loss of the phase `predictor`, whose features are the frozen ones."""
        return targets.cross_entropy(self.predictor(encoded))

    def end_task(self, task: Task) -> None:
        prompted_ND = task.data.encode(self, task.rows)
        self.prompt.copy_(self.mixed_prompt())
        self.finished = torch.cat([self.finished, self.prompt[None]])
        self.task_of_class_C[task.new_classes] = task.index
        # The predictor comes first, so that not even its random draws depend on the prompts.
        self._store_statistics(self.unprompted, task.data.frozen_features(task.rows), task)
        self._align(self.predictor, self.unprompted, PREDICTOR_DRAWS, self.settings.predictor_align_lr, task)
        self.centres_KD = torch.cat([self.centres_KD, self._store_statistics(self.prompted, prompted_ND, task)])
        self._align(self.head, self.prompted, HEAD_DRAWS, self.settings.align_lr, task)

    def _store_statistics(self, gaussians: Gaussians, features_ND: Tensor, task: Task) -> Tensor:
        """Add the clusters of the task's classes, and return their centres."""
        labels_N, centres, groups = task.data.labels_N[task.rows], [], []
        for label in labels_N.unique().tolist():
            found = clusters(features_ND[labels_N == label], self.settings.centres)
            centres += [each.mean(dim=0) for each in found]
            # Lone points are not drawn from, unless that would leave the class out of alignment.
            groups += [(label, each) for each in [each for each in found if len(each) > 1] or found]
        gaussians.add(groups)
        return torch.stack(centres)

    def _align(self, head: nn.Module, gaussians: Gaussians, draws: int, lr: float, task: Task) -> None:
        def loss(logits_BC: Tensor, labels_B: Tensor) -> Tensor:
            return F.cross_entropy(self._seen_only(logits_BC), labels_B)

        if steps := len(task.old_classes):
            align(head, partial(gaussians.batches, steps, draws), loss, self.settings.align_epochs, lr)

    def _seen_only(self, logits_BC: Tensor) -> Tensor:
        return logits_BC.masked_fill(self.task_of_class_C < 0, -torch.inf)


def _raise_to_floor(optimizer: Optimizer, *_: object) -> None:
    """Both rates fall towards the same floor, which one factor cannot express."""
    for group in optimizer.param_groups:
        group["lr"] += COSINE_FLOOR * (1 - group["lr"] / group["initial_lr"])
