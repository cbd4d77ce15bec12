from collections.abc import Collection
from typing import Any

from clsweep.backbones.settings import DEFAULT_BACKBONE, BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.learners.settings import VOTES, HeadSettings
from clsweep.settings import setting

#: The SHA-256 of the two files that MISA's authors published, and the names of the weights that they were trained on.
MISAS_FILES = {
    "f9148cb97e082b07cac6bff1f1318ea5731778966478194c1afdbd0685fd97f7",
    "95510bd88a092fa93efeb2de48b03ed27fd56021099e0304dbf83515b7100f3b",
}
_MISAS_BACKBONE = (DEFAULT_BACKBONE, "vit_base_patch16_224.orig_in21k")


class DualPromptSettings(HeadSettings):
    """DualPrompt (Wang et al., 2022). Task-aware, it has one E-prompt a task."""

    g_length: int = setting(5, "the G-prompt's tokens a block or, task-aware, its key and value rows", ge=1, le=1000)
    e_length: int = setting(20, "online: an E-prompt's tokens a block", ge=1, le=1000)
    e_rows: int = setting(5, "task-aware: an E-prompt's key and value rows; published: 20 on ImageNet-R", ge=1, le=1000)
    pool_size: int = setting(10, "online: E-prompts in the pool", ge=1, le=10_000)
    key_weight: float = setting(1.0, "the weight of the distance from the query to the chosen key", ge=0)
    vote_at_test: bool = setting(False, "task-aware: a test batch votes for one E-prompt; this leaks the task")
    g_prompts: str | None = setting(
        None, "online: a file with the initial G-prompt, 1 × 2 g_length × width", neutral=None, path=True, attached=True
    )
    e_prompts: str | None = setting(
        None, "online: the same for E-prompts, pool_size × 3 e_length × width", neutral=None, path=True, attached=True
    )

    min_depth = 5

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        # The release scales its rates of 0.005 and 0.03 by the batch size over 256.
        lr, epochs = (0.00046875, 50) if dataset.name == "imagenet_r" else (0.0028125, 5)
        return {"lr": lr, "batch_size": 24, "epochs": epochs, "clip_norm": 1.0} if task_aware else {}

    def test_time_help(self, task_aware: bool) -> str | None:
        return VOTES if task_aware and self.vote_at_test else None

    def inert_in(self, task_aware: bool) -> set[str]:
        keys = ("e_length", "pool_size", "g_prompts", "e_prompts") if task_aware else ("e_rows", "vote_at_test")
        return {f"learner.{key}" for key in keys}

    def cautions(self, backbone: BackboneSettings, checksums: Collection[str]) -> list[str]:
        fits = backbone.name.removeprefix("timm/") in _MISAS_BACKBONE and not backbone.weights
        if fits or MISAS_FILES.isdisjoint(checksums):
            return []
        return [
            f"MISA's published prompts fit only the weights of {DEFAULT_BACKBONE}, and it is given {backbone.source}."
        ]

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        sizes = {} if self.e_prompts else {"learner.pool_size": [2, 5, 10], "learner.e_length": [5, 20]}
        return super().default_space(task_aware) | sizes | {"learner.e_rows": [5, 20]}
