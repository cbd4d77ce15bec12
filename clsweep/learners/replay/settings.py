"""The settings of the replay learners. Checking a file reads these, so nothing here imports torch."""

from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.learners.baselines.settings import LinearProbeSettings
from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class ERSettings(LinearProbeSettings):
    """Experience Replay (Rolnick et al., 2019) from a reservoir, on the frozen backbone.

    If the memory's size is not a multiple of the batch, the program writes the rest of the batch that fills it to one
    slot. We offer those images to the reservoir as usual.
    """

    protocols = ("online",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return super().train_defaults(task_aware, dataset) | {"buffer": 500}

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if train.buffer == 0:
            raise SettingError("train.buffer", f"{self.name} needs a memory. Give it a size, or use linear_probe.")


class RainbowMemorySettings(ERSettings):
    """Rainbow Memory (Bang et al., 2021) in its online form, on the frozen backbone.

    It has no uncertainty sampling, and is told when a task ends. Each epoch on the memory is one shuffled pass, as in
    i-Blurry, where Si-Blurry makes several unshuffled ones.
    """

    memory_epochs: int = setting(256, "epochs on the memory alone at each task's end", ge=0)
    memory_batch_size: int = setting(64, "samples a step in those epochs", ge=1)

    revision = 2
    picks_rows = True

    def inert(self) -> set[str]:
        return set() if self.memory_epochs else {"memory_batch_size"}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        [stream], held = super().declare_phases(task, train), min(train.buffer, task.images + sum(task.old_counts))
        epochs, size = self.memory_epochs, self.memory_batch_size
        return [stream, Phase("memory", epochs=epochs, batch_size=size, images=held, passes=stream.passes)]

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.memory_batch_size": [16, 64]}


class CLIBSettings(ERSettings):
    """Continual Learning for i-Blurry (Koh et al., 2022), on the frozen backbone.

    - It updates its importances as i-Blurry does, while in Si-Blurry they stay 0. It scores its memory on cached
      features.
    - Its test of the rate skips any span in which the whole memory was rewritten. It also skips the first two spans,
      which at the default `rate_span` are the program's 20 updates.
    - It runs in Si-Blurry's loop. In i-Blurry's own, each new class redraws the head's biases and resets its rate.
    """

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
