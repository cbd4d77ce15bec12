"""DAP (Hong et al., 2024): one general prompt, held between a boosting and a stabilizing anchor.

B batch, L prompt length, D width, F a flattened prompt, T tasks, C classes.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head, cosine_distance, uniform_parameter
from clsweep.learners.prompts.common import PromptLearner
from clsweep.learners.prompts.settings import DAPSettings


class DAP(PromptLearner[Tensor]):
    settings: DAPSettings
    overridable = ("classification_loss", "boosting_loss", "stabilizing_loss", "stability", "stabilizing_anchor")

    def __init__(self, settings: DAPSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        shape = (settings.prompt_length, self.vit.width)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.general_LD = uniform_parameter(*shape)
        self.boosting_LD = uniform_parameter(*shape)
        # Earlier tasks' boosting prompts, each divided by its task's size. Only the direction of an anchor counts.
        self.weighted_sum_LD = nn.Buffer(torch.zeros(shape))
        self.size = nn.Buffer(torch.zeros(()))
        self.smallest = nn.Buffer(torch.tensor(torch.inf))
        self.largest = nn.Buffer(torch.zeros(()))
        if settings.is_oracle:
            self.task_prompts_TLD = nn.Buffer(torch.zeros(setup.tasks, *shape))
            self.task_of_class_C = nn.Buffer(torch.zeros(setup.classes, dtype=torch.long))

    def begin_task(self, task: Task) -> None:
        self.boosting_LD.copy_(uniform_parameter(*self.boosting_LD.shape))
        self.size.fill_(len(task.rows))
        self.smallest.clamp_(max=len(task.rows))
        self.largest.clamp_(min=len(task.rows))

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        if phase.name != "boosting":
            return phase
        # An old class's row of the head has been shaped by λ, so runs that differ in it are twins no longer.
        has_old_classes = torch.isin(task.data.labels_N[task.rows], task.old_classes).any()
        return replace(phase, restart=[self.boosting_LD], twin_key=None if has_old_classes else phase.twin_key)

    def edits(self, batch: Batch) -> list[Tokens]:
        if batch.phase == "boosting":
            prompt: Tensor = self.boosting_LD
        elif self.settings.is_oracle:
            prompt = self.task_prompts_TLD[self.task_of_class_C[batch.true_labels_B]]
        else:
            prompt = self.general_LD
        return [Tokens(0, prompt + self.vit.class_position_D, read=True)]

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        loss = self.classification_loss(encoded, targets)
        if targets.phase == "boosting" or self.settings.prompts == "general":
            return loss
        general_F, stability = self.general_LD.flatten(), self.stability()
        loss = loss + (1 - stability) * self.boosting_loss(general_F)
        if self.settings.anchor_form == "released" and targets.task == 0:
            return loss
        return loss + stability * self.stabilizing_loss(general_F)

    def boosting_loss(self, general_F: Tensor) -> Tensor:
        """The flattened general prompt's distance to `boosting_LD`, which 1 − λ multiplies."""
        return cosine_distance(general_F, self.boosting_LD.detach().flatten())

    def stabilizing_loss(self, general_F: Tensor) -> Tensor:
        """Its distance to the stabilizing anchor, which λ multiplies."""
        return cosine_distance(general_F, self.stabilizing_anchor().flatten())

    def stability(self) -> Tensor | float:
        """λ, Eq. 6: 1 for the largest task yet, and 0 for the first."""
        if self.settings.lambda_ != "dynamic":
            return self.settings.lambda_
        return (self.size - self.smallest) / (self.largest - self.smallest + 1e-10)

    def stabilizing_anchor(self) -> Tensor:
        """L × D: Eq. 3, up to its length."""
        if self.settings.anchor_form == "released":
            return self.weighted_sum_LD
        return self.weighted_sum_LD + self.boosting_LD.detach() / self.size

    def end_task(self, task: Task) -> None:
        self.weighted_sum_LD.add_(self.boosting_LD / self.size)
        if self.settings.is_oracle:
            self.task_prompts_TLD[task.index] = self.boosting_LD
            self.task_of_class_C[task.new_classes] = task.index

    def notes(self) -> dict[str, float | list[float]]:
        return {"lambda": float(self.stability())} if self.settings.prompts == "both" else {}
