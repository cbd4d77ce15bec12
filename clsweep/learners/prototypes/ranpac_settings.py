from dataclasses import replace
from typing import Any, Literal

from clsweep.errors import SettingError
from clsweep.learners.phases import Passes, Phase, TaskOutline
from clsweep.learners.prototypes.first_task_settings import FirstTaskSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

HELD_OUT_EVERY = 5
#: For the estimate: ViT-B's width, 100 classes, and how many factorisations a choice of λ usually takes.
_WIDTH, _CLASSES, _FACTORISATIONS = 768, 100, 7
#: What an operation costs, in those of float64.
_PRICES = {"fp64": 1.0, "fp32": 0.4}


class RanPACSettings(FirstTaskSettings):
    """RanPAC (McDonnell et al., 2023): its head alone, or after first-task adaptation."""

    projection_size: int = setting(
        10_000, "M, the random features; their sums take 4M² bytes. 0 regresses on the feature itself", ge=0, le=100_000
    )
    lambda_: float | Literal["auto"] = setting(
        "auto", "λ, the ridge penalty; auto picks a power of ten on a fifth of the data", gt=0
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
        """Up to so many samples, forming and solving their N × N system costs less than solving the M × M one."""
        return self.projection_size // 2

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if self.adapt and not task_aware:
            raise SettingError("learner.adapt", "it trains on the first task, so it needs a task-aware scenario.")

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        """The solves are counted here and not with the tests, because their cost depends on the samples so far."""
        [phase] = super().declare_phases(task, train)
        before, after = sum(task.old_counts), sum(task.old_counts) + task.images
        every = train.eval_every
        evaluated = [after] if task.task_aware else [*range((before // every + 1) * every, after, every), after]
        flops = self._summing(after) - self._summing(before) + sum(map(self._solving, evaluated))
        if self.lambda_ == "auto":
            flops += sum(
                self._choosing(task.images if task.task_aware else each, task.task_aware) for each in evaluated
            )
        each_image = _PRICES[self.algebra] * flops / max(1, task.images) + 2 * self._projecting
        return [replace(phase, once=replace(phase.once, float64_flops=each_image))]

    def test_passes(self, task_aware: bool) -> Passes:
        scoring = _PRICES[self.algebra] * 2 * self._size * _CLASSES
        return replace(super().test_passes(task_aware), float64_flops=self._projecting + scoring)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.lambda": ["auto", {"low": 1, "high": 1e8, "log": True}]}

    @property
    def _size(self) -> int:
        return self.projection_size or _WIDTH

    @property
    def _projecting(self) -> float:
        return _PRICES["fp32"] * 2 * _WIDTH * self.projection_size

    def _summing(self, samples: int) -> float:
        return samples * self._size**2 if samples > self.most_for_dual else 0

    def _solving(self, samples: int) -> float:
        return self._size**3 / 3 if samples > self.most_for_dual else samples**2 * self._size + samples**3 / 3

    def _choosing(self, samples: int, task_aware: bool) -> float:
        fitted = samples - samples // HELD_OUT_EVERY
        if fitted > (self._size - 1 if task_aware else self.most_for_dual):
            return _FACTORISATIONS * self._size**3 / 3
        return fitted**2 * self._size + _FACTORISATIONS * fitted**3 / 3
