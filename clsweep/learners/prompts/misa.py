"""MISA (Kang et al., 2025): online DualPrompt that starts from pretrained prompts, under the batch logit mask.

B batch, P experts, D width.
"""

import torch
from torch import Tensor

from clsweep.learners.batch import Batch
from clsweep.learners.parts import cosine_distance
from clsweep.learners.prompts.dualprompt import DualPrompt
from clsweep.learners.prompts.settings import MISASettings


class MISA(DualPrompt):
    settings: MISASettings

    def match(self, batch: Batch, keys_PD: Tensor) -> tuple[Tensor, Tensor]:
        if self.settings.training_choice == "nearest" or batch.phase is None or batch.task >= len(keys_PD):
            return super().match(batch, keys_PD)
        distances_B1 = cosine_distance(self.make_query(batch), keys_PD[batch.task])[:, None]
        return torch.zeros_like(distances_B1, dtype=torch.long), distances_B1
