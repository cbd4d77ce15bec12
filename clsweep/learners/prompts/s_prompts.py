"""S-Prompts (Wang et al., 2022): each task has its own prompt and head, and the nearest centre names an image's task.

B batch, N images, T tasks, K centres, D width, C classes.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.kmeans import clusters
from clsweep.learners.parts import cosine_decay
from clsweep.learners.prompts.common import PromptLearner
from clsweep.learners.prompts.settings import SPromptsSettings

#: How many of a task's features are kept, only to measure the routing.
ROUTING_SAMPLES = 256


class Routed(NamedTuple):
    features_BD: Tensor
    tasks_B: Tensor


class SPrompts(PromptLearner[Routed]):
    settings: SPromptsSettings
    overridable = ("route", "classification_loss")
    training_only = ("witness",)

    def __init__(self, settings: SPromptsSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width, tasks = self.vit.width, range(setup.tasks)
        # A parameter each, so that not even weight decay moves another task's.
        self.heads = nn.ModuleList(nn.Linear(width, setup.classes) for _ in tasks)
        self.prompts = nn.ParameterList(
            torch.empty(settings.prompt_length, width).uniform_(-1, 1) / width**0.5 for _ in tasks
        )
        self.has_class_TC = nn.Buffer(torch.zeros(setup.tasks, setup.classes, dtype=torch.bool))
        self.centres_KD: Tensor = nn.Buffer(torch.zeros(0, width))
        self.centre_tasks_K: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.witnesses_ND: Tensor = nn.Buffer(torch.zeros(0, width))
        self.witness_tasks_N: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def begin_task(self, task: Task) -> None:
        self.has_class_TC[task.index, task.data.labels_N[task.rows].unique()] = True

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        decay = self.settings.later_weight_decay if task.index else self.setup.train.weight_decay
        return replace(phase, optimizer=partial(self.make_optimizer, weight_decay=decay))

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return cosine_decay(epoch, self.setup.train.epochs)

    def encode(self, batch: Batch) -> Routed:
        if batch.phase is None:
            tasks_B = self.route(F.normalize(batch.features_BD, dim=-1))
            prompt = torch.stack(list(self.prompts))[tasks_B]
        else:
            tasks_B = self.centre_tasks_K.new_full((len(batch.tokens_BND),), batch.task)
            prompt = self.prompts[batch.task]
        return Routed(batch.encode([Tokens(0, prompt, kept=True)]), tasks_B)

    def route(self, units_BD: Tensor) -> Tensor:
        """Each test image's task, from its frozen feature at unit length: that of the nearest of `centres_KD`."""
        return self.centre_tasks_K[torch.cdist(units_BD, self.centres_KD, p=1).argmin(dim=1)]

    def logits(self, encoded: Routed) -> Tensor:
        logits_BTC = torch.stack([head(encoded.features_BD) for head in self.heads], dim=1)
        logits_BTC = logits_BTC.masked_fill(~self.has_class_TC, -torch.inf)
        return logits_BTC.take_along_dim(encoded.tasks_B[:, None, None], dim=1)[:, 0]

    def classification_loss(self, encoded: Routed, targets: Targets) -> Tensor:
        """The mean cross-entropy of the task's own head, over the task's classes."""
        own = replace(targets, allowed_C=self.has_class_TC[targets.task])
        return own.cross_entropy(self.heads[targets.task](encoded.features_BD))

    def end_task(self, task: Task) -> None:
        units_ND = F.normalize(task.data.frozen_features(task.rows), dim=-1)
        centres_KD = torch.stack([each.mean(dim=0) for each in clusters(units_ND, self.settings.centres)])
        self.centres_KD = torch.cat([self.centres_KD, centres_KD])
        self.centre_tasks_K = F.pad(self.centre_tasks_K, (0, len(centres_KD)), value=task.index)
        witnesses_ND = units_ND[torch.randperm(len(units_ND))[:ROUTING_SAMPLES]]
        self.witnesses_ND = torch.cat([self.witnesses_ND, witnesses_ND])
        self.witness_tasks_N = F.pad(self.witness_tasks_N, (0, len(witnesses_ND)), value=task.index)

    def notes(self) -> dict[str, float | list[float]]:
        """The percentage of a task's training images that are routed to it, as a mean over the tasks so far."""
        tasks_N, routes_N = self.witness_tasks_N.cpu(), self.route(self.witnesses_ND).cpu()
        shares_T = tasks_N.bincount((routes_N == tasks_N).double()) / tasks_N.bincount()
        return {"train_routing": 100 * shares_T.mean().item()}
