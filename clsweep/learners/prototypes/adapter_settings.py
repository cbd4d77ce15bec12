"""The settings of a stage that trains adapters. Nothing here imports torch."""

from typing import Any

from clsweep.learners.phases import BACKWARD, Passes
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting

TUNING_PASSES = Passes(own=1 + BACKWARD)
TUNING_DEFAULTS = {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005, "batch_size": 48, "epochs": 20}


class AdapterSettings(LearnerSettings):
    bottleneck: int = setting(64, "the hidden width of each block's adapter", ge=1, le=10_000, neutral=64)
    dropout: float = setting(0.1, "share of an adapter's hidden units dropped in training", ge=0, lt=1, neutral=0.1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {"train.lr": {"low": 0.003, "high": 0.3, "log": True}, "learner.bottleneck": [16, 64]}
