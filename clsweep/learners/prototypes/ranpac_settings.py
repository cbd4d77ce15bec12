from dataclasses import replace
from typing import Any, Literal

from clsweep.errors import SettingError
from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.learners.prototypes.first_task_settings import FirstTaskSettings
from clsweep.learners.prototypes.ridge_cost import PRICES, WIDTH, RidgeCost, most_for_dual, projecting, solved_at
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

HELD_OUT_EVERY = 5
#: For the estimate: 100 classes, and how many factorisations a choice of λ usually takes.
_CLASSES, _FACTORISATIONS = 100, 7
#: With fewer samples than features the matrix is singular, and each λ takes a factorisation.
_PENALTIES = 17


class RanPACSettings(FirstTaskSettings):
    """RanPAC (McDonnell et al., 2023): its head alone, or after first-task adaptation."""

    projection_size: int = setting(
        10_000, "M, the random features; their sums take 4M² bytes. 0 regresses on the feature itself", ge=0, le=100_000
    )
    lambda_: float | Literal["auto"] = setting(
        "auto", "λ, the ridge penalty; auto picks a power of ten on a fifth of the data", gt=0
    )
    lambda_from: Literal["all_tasks", "latest_task"] = setting(
        "all_tasks", "task-aware: whose held-out images choose λ; latest_task is as released", neutral="latest_task"
    )
    algebra: Literal["fp64", "fp32"] = setting(
        "fp64",
        "the precision of the sums and solves; fp32, as released, is faster and halves the memory",
        neutral="fp64",
    )
    adapt: bool = setting(False, "task-aware: train adapters on the first task, as the full method does", neutral=False)

    @property
    def adapts(self) -> bool:
        return self.adapt

    @property
    def most_for_dual(self) -> int:
        return most_for_dual(self.projection_size)

    def chooses_on_latest_task(self, task_aware: bool) -> bool:
        return task_aware and self.lambda_from == "latest_task"

    def inert(self) -> set[str]:
        return super().inert() | (set() if self.lambda_ == "auto" else {"lambda_from"})

    def inert_in(self, task_aware: bool) -> set[str]:
        return super().inert_in(task_aware) | (set() if task_aware else {"learner.lambda_from"})

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if self.adapt and not task_aware:
            raise SettingError("learner.adapt", "it trains on the first task, so it needs a task-aware scenario.")

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        [phase] = super().declare_phases(task, train)
        flops = RidgeCost(self._size, self.most_for_dual).of_task(task, train)
        if self.lambda_ == "auto":
            on_latest = self.chooses_on_latest_task(task.task_aware)
            chosen_on = [task.images] if on_latest else solved_at(task, train)
            flops += sum(self._choosing(each, on_latest) for each in chosen_on)
        each_image = PRICES[self.algebra] * flops / max(1, task.images) + 2 * projecting(self.projection_size)
        return [replace(phase, once=replace(phase.once, float64_flops=each_image))]

    def test_passes(self, task_aware: bool) -> Passes:
        scoring = PRICES[self.algebra] * 2 * self._size * _CLASSES
        return replace(super().test_passes(task_aware), float64_flops=projecting(self.projection_size) + scoring)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.lambda": ["auto", {"low": 1, "high": 1e8, "log": True}]}

    @property
    def _size(self) -> int:
        return self.projection_size or WIDTH

    def _choosing(self, samples: int, on_latest: bool) -> float:
        fitted = samples - samples // HELD_OUT_EVERY
        if fitted > (self._size - 1 if on_latest else self.most_for_dual):
            return (_FACTORISATIONS if fitted > self._size else _PENALTIES) * self._size**3 / 3
        return fitted**2 * self._size + _FACTORISATIONS * fitted**3 / 3
