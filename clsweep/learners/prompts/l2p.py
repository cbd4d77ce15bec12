"""L2P (Wang et al., 2022): each image picks its prompts from a pool.

B batch, P pool size, K chosen prompts, L prompt length, D width.
"""

from torch import Tensor

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Setup
from clsweep.learners.batch import Batch
from clsweep.learners.parts import uniform_parameter
from clsweep.learners.prompts.common import Matched, PromptPool, nearest
from clsweep.learners.prompts.settings import L2PSettings


class L2P(PromptPool):
    settings: L2PSettings

    def __init__(self, settings: L2PSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.keys_PD = uniform_parameter(settings.pool_size, self.vit.width)
        self.prompts_PLD = uniform_parameter(settings.pool_size, settings.prompt_length, self.vit.width)

    def encode(self, batch: Batch) -> Matched:
        entries_BK, distances_BK = self.match(batch, self.keys_PD)
        prompts_BLD = self.prompts_PLD[entries_BK].flatten(1, 2) + self.vit.class_position_D
        return Matched(batch.encode([Tokens(0, prompts_BLD, read=True)]), distances_BK)

    def select_entries(self, batch: Batch, distances_BP: Tensor) -> Tensor:
        """B × K indices into the pool, from each query's 1 − cos to `keys_PD`. Task-aware, a training batch votes."""
        vote = self.setup.task_aware and (batch.phase is not None or self.settings.vote_at_test)
        return nearest(batch, distances_BP, self.settings.top_k, vote)
