"""FlyPrompt: experts take turns on the stream, a router picks one for each test image, and slow heads join the vote.

B batch, E experts, N prompted blocks, L prompt length, D width, H heads, C classes.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Tokens
from clsweep.data.images import send
from clsweep.learners.base import Setup, Task, TrainingData
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.prompts.common import Prompted
from clsweep.learners.prompts.settings import FlyPromptSettings
from clsweep.learners.prototypes.ridge import PROJECTED_AT_ONCE, Sums, System, solve_from
from clsweep.learners.prototypes.ridge_cost import most_for_dual
from clsweep.learners.prototypes.triangles import product

BLOCKS = 5


class Router(nn.Module):
    """Ridge regression from a wide random projection of frozen features to the expert that met them.

    B batch, D width, M projection size, E experts.
    """

    def __init__(self, width: int, size: int, experts: int) -> None:
        super().__init__()
        self.projection_DM = nn.Buffer(torch.randn(width, size))
        self.weights_ME = nn.Buffer(torch.zeros(size, experts, dtype=torch.float64))
        self.sums = Sums(size)

    def forward(self, features_BD: Tensor) -> Tensor:
        return self._project(features_BD) @ self.weights_ME

    def add(self, features_BD: Tensor, expert: int) -> None:
        targets_BE = self.weights_ME.new_zeros(len(features_BD), self.weights_ME.shape[1])
        targets_BE[:, expert].fill_(1)
        self.sums.add(features_BD, targets_BE)
        if len(self.sums.waiting_ND) > max(most_for_dual(self.sums.size), PROJECTED_AT_ONCE):
            self.sums.fold(self._project)

    def solve(self, penalty: float) -> None:
        system = System.of([self.sums], self._project, most_for_dual(self.sums.size))
        self.weights_ME.copy_(solve_from(system, penalty)[1])

    def _project(self, features_BD: Tensor) -> Tensor:
        return product(features_BD, self.projection_DM.T).relu_().double()


class Routed(NamedTuple):
    features_BD: Tensor
    experts_B: Tensor


class FlyPrompt(Prompted[Routed]):
    settings: FlyPromptSettings
    overridable = ("route", "classification_loss")
    training_only = ("router.sums.", "retired_ENLD")

    def __init__(self, settings: FlyPromptSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        experts, shape = settings.experts, (BLOCKS, settings.prompt_length, self.vit.width)
        # One tensor, as released: Adam's bias correction then does not begin anew with each expert.
        self.prompts_ENLD = nn.Parameter(torch.rand(experts, *shape))
        self.retired_ENLD = nn.Buffer(torch.zeros(experts, *shape))
        self.decays = (settings.short_decay, settings.long_decay)
        self.slow_heads = nn.ModuleList(copy.deepcopy(self.head) for _ in range(experts * len(self.decays)))
        self.slow_heads.requires_grad_(False)
        self.router = Router(self.vit.width, settings.projection_size if experts > 1 else 0, experts)
        self.seen_C = nn.Buffer(torch.zeros(setup.classes, dtype=torch.bool))
        # The expert whose turn it is, the samples that each has had, and how many in all the router's weights know of.
        self.current, self.solved = nn.Buffer(torch.tensor(0)), nn.Buffer(torch.tensor(0))
        self.samples_E = nn.Buffer(torch.zeros(experts, dtype=torch.long))

    def encode(self, batch: Batch) -> Routed:
        prompts_NELD = self.prompts_ENLD.transpose(0, 1) + self.vit.class_position_D
        if batch.phase is not None or self.settings.experts == 1:
            current = int(self.current)
            features_BD = batch.encode(Tokens(block, each[current]) for block, each in enumerate(prompts_NELD))
            return Routed(features_BD, features_BD.new_full([len(features_BD)], current, dtype=torch.long))
        experts_B = self.route(batch.features_BD)
        edits = [Tokens(block, each, chosen_BK=experts_B[:, None]) for block, each in enumerate(prompts_NELD)]
        return Routed(batch.encode(edits), experts_B)

    def route(self, features_BD: Tensor) -> Tensor:
        """Each test image's expert, from its frozen feature."""
        self._solve()
        scores_BE = self.router(features_BD)
        if self.settings.idle_experts == "frozen":  # an untrained expert scores 0, which can be the most
            scores_BE = scores_BE.masked_fill(send(self.samples_E == 0, scores_BE.device), -torch.inf)
        return scores_BE.argmax(dim=1)

    def classification_loss(self, encoded: Routed, targets: Targets) -> Tensor:
        """The mean cross-entropy of `head` alone."""
        return targets.cross_entropy(self.head(encoded.features_BD))

    def logits(self, encoded: Routed) -> Tensor:
        """The logarithm of a class's largest probability under the head and the expert's slow heads."""
        features_BD, experts_B = encoded
        slow_BEHC = torch.stack([head(features_BD) for head in self.slow_heads], dim=1)
        slow_BEHC = slow_BEHC.unflatten(1, (-1, len(self.decays)))
        own_BHC = slow_BEHC.take_along_dim(experts_B.view(-1, 1, 1, 1), dim=1)[:, 0]
        logits_BHC = torch.cat([self.head(features_BD)[:, None], own_BHC], dim=1)
        return logits_BHC.masked_fill(~self.seen_C, torch.finfo(logits_BHC.dtype).min).log_softmax(dim=-1).amax(dim=1)

    def after_update(self, encoded: Routed, targets: Targets) -> None:
        current = int(self.current)
        self.seen_C.copy_(targets.seen_C)
        self._update_slow_heads(current, self.decays)
        if self.settings.idle_experts == "frozen":
            self.prompts_ENLD[:current] = self.retired_ENLD[:current]

    def after_step(self, rows: Tensor, data: TrainingData) -> None:
        experts, current, turn = self.settings.experts, int(self.current), self.settings.samples_per_expert
        if experts == 1:
            return
        self.router.add(data.frozen_features(rows), current)
        self.samples_E[current] += len(rows)
        turn = max(1, len(data.labels_N) // experts) if turn == "auto" else turn
        for expert in range(current + 1, min(experts, int(self.samples_E.sum()) // turn + 1)):
            self.retired_ENLD[expert - 1] = self.prompts_ENLD[expert - 1]
            self.prompts_ENLD[expert] = self.prompts_ENLD[:expert].mean(dim=0)
            self._update_slow_heads(expert, decays=(0, 0))
            self.current.fill_(expert)

    def end_task(self, task: Task) -> None:
        self._solve()  # an evaluation follows, and the finished model must not need the sums

    def notes(self) -> dict[str, float | list[float]]:
        return {"expert": float(self.current)}

    def _update_slow_heads(self, expert: int, decays: tuple[float, float]) -> None:
        for place, decay in enumerate(decays, start=expert * len(decays)):
            for slow, fast in zip(self.slow_heads[place].parameters(), self.head.parameters(), strict=True):
                slow.lerp_(fast, 1 - decay)

    def _solve(self) -> None:
        has_a_choice = self.settings.idle_experts == "released" or self.samples_E.count_nonzero() > 1
        if has_a_choice and self.solved != self.samples_E.sum():
            self.router.solve(self.settings.lambda_)
            self.solved.copy_(self.samples_E.sum())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The counts stay on the CPU wherever the learner goes, so that reading them never waits for the device."""
        counts = self.current, self.solved, self.samples_E
        super()._apply(fn, recurse)
        self.current, self.solved, self.samples_E = counts
        return self
