"""SinglePrompt: one prefix in each of the first blocks, with no pool, key or query.

N prompted blocks, L prefix rows, D width.
"""

from torch import Tensor

from clsweep.backbones.edits import Prefix
from clsweep.learners.base import Setup
from clsweep.learners.batch import Batch
from clsweep.learners.parts import uniform_parameter
from clsweep.learners.prompts.common import Prompted
from clsweep.learners.prompts.settings import SinglePromptSettings

BLOCKS = 5


class SinglePrompt(Prompted[Tensor]):
    settings: SinglePromptSettings

    def __init__(self, settings: SinglePromptSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.prefixes_N2LD = uniform_parameter(BLOCKS, 2, settings.prefix_rows, self.vit.width)

    def edits(self, batch: Batch) -> list[Prefix]:
        return [Prefix(block, prefix) for block, prefix in enumerate(self.prefixes_N2LD + self.vit.class_position_D)]

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)
