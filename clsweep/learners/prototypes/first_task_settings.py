"""The settings of a closed-form learner that may first adapt the backbone. Nothing here imports torch."""

from dataclasses import replace
from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.learners.prototypes.adapter_settings import TUNING_DEFAULTS, TUNING_PASSES, AdapterSettings
from clsweep.learners.prototypes.closed_form_settings import ClosedFormSettings
from clsweep.train_settings import TrainSettings


class FirstTaskSettings(ClosedFormSettings, AdapterSettings):
    @property
    def adapts(self) -> bool:
        return True

    def inert(self) -> set[str]:
        return set() if self.adapts else {"bottleneck", "dropout"}

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if self.adapts else super().inert_in(task_aware)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return super().train_defaults(task_aware, dataset) | (TUNING_DEFAULTS if self.adapts else {})

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        [phase] = super().declare_phases(task, train)
        if not self.adapts:
            return [phase]
        return [replace(phase, passes=TUNING_PASSES) if task.index == 0 else replace(phase, epochs=0)]

    def absorbing_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1) if self.adapts else super().absorbing_passes(task_aware)

    def test_passes(self, task_aware: bool) -> Passes:
        return self.absorbing_passes(task_aware)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) if self.adapts else {}
