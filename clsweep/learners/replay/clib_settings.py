from typing import Any

from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.learners.replay.er_settings import ERSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class CLIBSettings(ERSettings):
    """Continual Learning for i-Blurry (Koh et al., 2022), on the frozen backbone."""

    importance_rate: float = setting(0.1, "how far an update moves the importance of its samples", ge=0, le=1)
    rate_step: float = setting(0.95, "the low learning rate over the high one; 1 keeps the rate constant", gt=0, le=1)
    rate_span: int = setting(10, "updates at one rate before the other takes over", ge=1)
    rate_records: int = setting(10, "spans of each rate that the t-test compares", ge=2, le=10_000)

    revision = 2
    picks_rows = True

    def inert(self) -> set[str]:
        return {"rate_span", "rate_records"} if self.rate_step == 1 else set()

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        """An update holds only the replayed half of the usual batch."""
        return [Phase(stream=True, passes=Passes(unprompted=0.5), once=Passes(unprompted=1))]

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.importance_rate": {"low": 0.01, "high": 1, "log": True}}
