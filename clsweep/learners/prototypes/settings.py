"""The settings of the prototype learners. Checking a file reads these, so nothing here imports torch."""

from dataclasses import replace
from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.errors import ScenarioMismatch
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.prototypes.ridge_cost import PRICES, WIDTH, RidgeCost, most_for_dual, projecting, solved_at
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

_ONLY_FOR_UPDATES = (
    *("lr", "optimizer", "momentum", "weight_decay", "clip_norm"),
    *("logit_mask", "cutmix", "updates", "buffer", "epochs"),
)
TUNING_PASSES = Passes(own=1 + BACKWARD)
TUNING_DEFAULTS = {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005, "batch_size": 48, "epochs": 20}
HELD_OUT_EVERY = 5
#: For the estimate: 100 classes, and how many factorisations a choice of λ usually takes.
_CLASSES, _FACTORISATIONS = 100, 7
#: With fewer samples than features the matrix is singular, and each λ takes a factorisation.
_PENALTIES = 17
_APER_ON_IMAGENET_R = {"lr": 0.05, "weight_decay": 0.005, "batch_size": 16, "epochs": 10}
_EASE_ON_IMAGENET_R = {"lr": 0.05, "weight_decay": 0.005, "batch_size": 16}


class ClosedFormSettings(LearnerSettings):
    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "seen"}  # the task mask would refuse tasks of one class

    def inert_in(self, task_aware: bool) -> set[str]:
        # Online, the batch size decides where in the stream the evaluations fall.
        keys = (*_ONLY_FOR_UPDATES, "batch_size") if task_aware else _ONLY_FOR_UPDATES
        return {f"train.{key}" for key in keys}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [Phase(stream=not task.task_aware, passes=Passes(), once=self.absorbing_passes(task.task_aware))]

    def absorbing_passes(self, task_aware: bool) -> Passes:
        return Passes(unprompted=1)

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(unprompted=1)


class AdapterSettings(LearnerSettings):
    bottleneck: int = setting(64, "the hidden width of each block's adapter", ge=1, le=10_000, neutral=64)
    dropout: float = setting(0.1, "share of an adapter's hidden units dropped in training", ge=0, lt=1, neutral=0.1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {"train.lr": {"low": 0.003, "high": 0.3, "log": True}, "learner.bottleneck": [16, 64]}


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
        adapting = replace(phase, passes=TUNING_PASSES, twin_key=(self.bottleneck, self.dropout))
        return [adapting if task.index == 0 else replace(phase, epochs=0)]

    def absorbing_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1) if self.adapts else super().absorbing_passes(task_aware)

    def test_passes(self, task_aware: bool) -> Passes:
        return self.absorbing_passes(task_aware)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) if self.adapts else {}


class SimpleCILSettings(ClosedFormSettings):
    """SimpleCIL (Zhou et al., 2023): the nearest class mean of frozen features.

    A class that comes back adds to its mean, where the program overwrites it.
    """


class RanPACSettings(FirstTaskSettings):
    """RanPAC (McDonnell et al., 2023): its head alone, or after first-task adaptation.

    `adapt: true` first trains adapters as `aper` does. The online form is ours, and solves at each evaluation.

    - `lambda: auto` takes a second matrix and 8 to 18 factorisations, so fix λ for long streams. A λ that is lost in
      rounding rises to a power of ten, and each task's is stored.
    - `lambda_from: latest_task` is faster, but can choose badly on a small task. We round its fifth down, and the
      program up.
    - Runs that differ only in a fixed λ share their matrix. So a search of λ alone tries 128 at once, unless it sets
      `batch` or a budget of training.
    - The matrix takes 410 MB by default, and a working copy. `plan` assumes a width of 768 and 100 classes.
    """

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

    twin_keys = ("lambda",)

    @property
    def can_be_twin(self) -> bool:
        return self.lambda_ != "auto"  # which keeps its held-out samples in sums of their own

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
            raise ScenarioMismatch("learner.adapt", "it trains on the first task, so it needs a task-aware scenario.")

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


class APERSettings(FirstTaskSettings):
    """APER with an adapter (Zhou et al., 2024): class means of the frozen feature joined to a first-task one.

    An adapter is a small network beside each block's MLP. Only the first task trains them.
    """

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return super().train_defaults(task_aware, dataset) | (
            _APER_ON_IMAGENET_R if dataset.name == "imagenet_r" else {}
        )

    def absorbing_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1)


class EASESettings(AdapterSettings):
    """EASE (Zhou et al., 2024): adapters for each task, and class means in the space of each.

    A prediction takes one pass for each task. Unlike the program, it allows tasks of different sizes, and has one rate
    and one number of epochs for all tasks.
    """

    alpha: float = setting(0.1, "α, the total weight of the other tasks' spaces in a class's score", ge=0)

    protocols = ("task_aware",)
    needs_new_classes_because = "it scores each class mainly in the space of the one task that brought it"

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return TUNING_DEFAULTS | {"lr": 0.025} | (_EASE_ON_IMAGENET_R if dataset.name == "imagenet_r" else {})

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [Phase(passes=TUNING_PASSES, once=Passes(own=task.index + 1))]

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, own_per_earlier_task=1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.alpha": {"low": 0.01, "high": 3, "log": True}}
