from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting


class EWCSettings(HeadSettings):
    """EWC++ (Chaudhry et al., 2018), with replay. The whole backbone trains."""

    penalty_weight: float = setting(100.0, "the weight of the pull towards the last task's weights", ge=0)
    fisher_rate: float = setting(0.5, "each update's share of the running Fisher information", gt=0, le=1)

    protocols = ("online",)

    def inert(self) -> set[str]:
        return set() if self.penalty_weight else {"fisher_rate"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.0003, "buffer": 500, "cutmix": 0.5}

    def passes(self, task_aware: bool) -> tuple[float, float]:
        return 3.0, 1.0
