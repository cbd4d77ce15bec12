"""DualPrompt (Wang et al., 2022): a general prompt in the first blocks, and one of several experts in the next.

B batch, P experts, L prompt length, D width. Online a prompt is tokens; task-aware it is a prefix.
"""

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Edit, Prefix, Tokens
from clsweep.errors import SettingError
from clsweep.learners.base import Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.parts import cosine_distance, uniform_parameter
from clsweep.learners.prompts.common import Matched, PromptPool, nearest
from clsweep.learners.prompts.settings import DualPromptSettings

GENERAL_BLOCKS, EXPERT_BLOCKS = (0, 1), (2, 3, 4)


class DualPrompt(PromptPool):
    settings: DualPromptSettings

    def __init__(self, settings: DualPromptSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width, sides = self.vit.width, (2,) if setup.task_aware else ()
        pool, length = (setup.tasks, settings.e_rows) if setup.task_aware else (settings.pool_size, settings.e_length)
        self.general = uniform_parameter(len(GENERAL_BLOCKS), *sides, settings.g_length, width)
        # A parameter each, so that not even weight decay moves another task's expert.
        self.keys = nn.ParameterList(uniform_parameter(width) for _ in range(pool))
        self.experts = nn.ParameterList(
            uniform_parameter(len(EXPERT_BLOCKS), *sides, length, width) for _ in range(pool)
        )

    def begin_task(self, task: Task) -> None:
        if self.setup.task_aware and task.index > 0:
            self.experts[task.index].copy_(self.experts[task.index - 1])
        if not self.setup.task_aware and task.index == 0:
            if self.settings.g_prompts:
                self._load("g_prompts", [self.general], "learner.g_length")
            if self.settings.e_prompts:
                self._load("e_prompts", list(self.experts), "learner.pool_size, learner.e_length")

    def encode(self, batch: Batch) -> Matched:
        edits = self._edits(GENERAL_BLOCKS, self.general)
        if self.setup.task_aware and batch.phase is not None:
            edits += self._edits(EXPERT_BLOCKS, self.experts[batch.task])
            distances_B1 = cosine_distance(self.make_query(batch), self.keys[batch.task])[:, None]
        else:
            learned = batch.task + 1 if self.setup.task_aware else len(self.keys)
            entries_B1, distances_B1 = self.match(batch, torch.stack(list(self.keys)[:learned]))
            edits += self._edits(EXPERT_BLOCKS, torch.stack(list(self.experts)[:learned], dim=1), entries_B1)
        return Matched(batch.encode(edits), distances_B1)

    def select_entries(self, batch: Batch, distances_BP: Tensor) -> Tensor:
        """B × 1 experts, from each query's 1 − cos to `keys`. Task-aware training takes the task's own, unasked."""
        return nearest(batch, distances_BP, 1, vote=self.setup.task_aware and self.settings.vote_at_test)

    def _load(self, key: str, prompts: list[Tensor], deciding: str) -> None:
        """A file has an entry for each prompt, whose tokens run block by block."""
        loaded, shape = self.setup.attached[key], (len(prompts), *prompts[0].flatten(0, 1).shape)
        if loaded.shape != shape:
            found, needed = (" × ".join(map(str, each)) for each in (loaded.shape, shape))
            cause = f"its tensor is {found or 'one number'}, but {deciding} and the backbone's width ask for {needed}."
            raise SettingError(f"learner.{key}", cause)
        for prompt, tokens in zip(prompts, loaded, strict=True):
            prompt.copy_(tokens.reshape(prompt.shape))

    def _edits(self, blocks: tuple[int, ...], prompts: Tensor, chosen_BK: Tensor | None = None) -> list[Edit]:
        by_block = zip(blocks, prompts, strict=True)
        if self.setup.task_aware:
            return [Prefix(block, each, chosen_BK=chosen_BK) for block, each in by_block]
        return [Tokens(block, each + self.vit.class_position_D, chosen_BK=chosen_BK) for block, each in by_block]
