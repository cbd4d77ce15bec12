from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD_WITH_WEIGHTS, Passes
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting

#: The penalty and the Fisher information go over all the weights about this many times as often as an optimiser.
_OPTIMIZER_STEPS = 6


class EWCSettings(HeadSettings):
    """EWC++ (Chaudhry et al., 2018), with replay. The whole backbone trains."""

    penalty_weight: float = setting(100.0, "the weight of the pull towards the last task's weights", ge=0)
    fisher_rate: float = setting(0.5, "each update's share of the running Fisher information", gt=0, le=1)

    protocols = ("online",)

    def inert(self) -> set[str]:
        return set() if self.penalty_weight else {"fisher_rate"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.0003, "buffer": 500, "cutmix": 0.5}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD_WITH_WEIGHTS, trains_weights=True, sweeps=_OPTIMIZER_STEPS)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.penalty_weight": {"low": 1, "high": 1e4, "log": True}}
