from typing import Any

from clsweep.learners.phases import Phase, TaskOutline
from clsweep.learners.replay.er_settings import ERSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class RainbowMemorySettings(ERSettings):
    """Rainbow Memory (Bang et al., 2021) in its online form, on the frozen backbone."""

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
