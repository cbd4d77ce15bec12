"""L2P (Wang et al., 2022): each image picks its prompts from a pool.

B batch, P pool size, K chosen prompts, L prompt length, D width.
"""

from torch import Tensor

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Setup
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import uniform_parameter
from clsweep.learners.prompts.common import Matched, Prompted, choose
from clsweep.learners.prompts.settings import L2PSettings


class L2P(Prompted[Matched]):
    settings: L2PSettings

    def __init__(self, settings: L2PSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.keys_PD = uniform_parameter(settings.pool_size, self.vit.width)
        self.prompts_PLD = uniform_parameter(settings.pool_size, settings.prompt_length, self.vit.width)

    def encode(self, batch: Batch) -> Matched:
        vote = self.setup.task_aware and (batch.phase is not None or self.settings.vote_at_test)
        entries_BK, distances_BK = choose(batch, self.keys_PD, self.settings.top_k, vote)
        prompts_BLD = self.prompts_PLD[entries_BK].flatten(1, 2) + self.vit.class_position_D
        return Matched(batch.encode([Tokens(0, prompts_BLD, read=True)]), distances_BK)

    def logits(self, encoded: Matched) -> Tensor:
        return self.head(encoded.features_BD)

    def loss(self, encoded: Matched, targets: Targets) -> Tensor:
        return super().loss(encoded, targets) + self.settings.key_weight * encoded.distances_BK.mean()
