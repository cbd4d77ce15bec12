from collections.abc import Collection
from typing import Any, Literal

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.learners.prompts.dualprompt_settings import DualPromptSettings
from clsweep.settings import setting


class MISASettings(DualPromptSettings):
    """MISA (Kang et al., 2025). Without its pretrained prompts it is only DualPrompt with the batch logit mask."""

    g_length: int = setting(10, "the G-prompt's tokens a block", ge=1, le=1000)
    training_choice: Literal["nearest", "released"] = setting(
        "nearest", "released: as its program does with no memory, task t trains key t and the first E-prompt"
    )

    protocols = ("online",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "batch"}

    def cautions(self, backbone: BackboneSettings, checksums: Collection[str]) -> list[str]:
        if self.g_prompts or self.e_prompts:
            return super().cautions(backbone, checksums)
        return [
            "without learner.g_prompts and learner.e_prompts it starts from random prompts. That is DualPrompt with the"
            " batch logit mask, and not the published method."
        ]
