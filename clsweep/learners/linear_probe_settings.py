from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.settings import HeadSettings


class LinearProbeSettings(HeadSettings):
    """A head on the frozen backbone."""

    protocols = ("online",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"cutmix": 0.5}

    def passes(self, task_aware: bool) -> tuple[float, float]:
        return 0.0, 0.0  # the frozen pass is the cohort's
