"""What every learner's settings declare. Checking a file reads these, so nothing here imports torch."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, get_args

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Kind, Network, Passes, Phase, TaskOutline
from clsweep.settings import Settings, setting
from clsweep.train_settings import TrainSettings

Protocol = Literal["online", "task_aware"]

VOTES = "votes across each test batch, which leaks the task"

#: By whether the backbone's weights train.
TUNED_RATES = {False: {"low": 5e-4, "high": 0.05, "log": True}, True: {"low": 1e-5, "high": 0.003, "log": True}}


class LearnerSettings(Settings):
    name: str

    #: Raise it when a change alters results: it is part of every run's id.
    revision: ClassVar[int] = 1
    protocols: ClassVar[tuple[Protocol, ...]] = ("online", "task_aware")
    #: False for a learner that brings its own network. The `backbone` section is then inert.
    uses_vit: ClassVar[bool] = True
    #: What its unprompted passes are for, so that a sweep can compute them ahead on all slots.
    frozen_feature: ClassVar[Kind] = "features"
    #: The fewest blocks that the ViT may have.
    min_depth: ClassVar[int] = 1
    #: Why the learner cannot split a batch over several workers, if it cannot.
    one_worker_because: ClassVar[str | None] = None
    #: Why the learner cannot run where a later task brings old classes again, as a new domain does, if it cannot.
    needs_new_classes_because: ClassVar[str | None] = None
    #: True for a learner that picks its own rows, through `rehearse` or a phase's `rows`. It gets a cohort to itself.
    picks_rows: ClassVar[bool] = False
    #: A built-in learner's keys on which most of its state does not depend. Runs that differ only in these are twins.
    twin_keys: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "protocols" in vars(cls):
            written, known = vars(cls)["protocols"], get_args(Protocol)
            named: Any = [written] if isinstance(written, str) else written
            if not (isinstance(named, Collection) and named and all(each in known for each in named)):
                raise TypeError(f"{cls.__name__}.protocols is {written!r}. Write {known}, or one of the two.")
            cls.protocols = tuple(named)
        super().__init_subclass__()

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        """Defaults for the `train` section, above the scenario's."""
        return {}

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        """Raise `SettingError` if the learner cannot run with these."""

    def inert_in(self, task_aware: bool) -> set[str]:
        """Dotted keys of the `learner` and `train` sections that cannot affect a result under this protocol."""
        return set()

    def attached_paths(self, task_aware: bool) -> dict[str, str]:
        """By dotted key, the files that the run starts from."""
        values, inert = self.values(), self.inert_in(task_aware) | {f"learner.{key}" for key in self.inert()}
        paths = {f"learner.{key}": values[key] for key in values if self.fields()[key].metadata.get("attached")}
        return {key: path for key, path in paths.items() if path is not None and key not in inert}

    def cautions(self, backbone: BackboneSettings, checksums: Collection[str]) -> list[str]:
        """Sentences that the user should read before training, given the attached files' SHA-256."""
        return []

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> Sequence[Phase]:
        """The task's stretches of training, in order."""
        return [Phase(stream=not task.task_aware, passes=self.training_passes(task.task_aware))]

    def training_passes(self, task_aware: bool) -> Passes:
        """What an image costs in the one phase that `declare_phases` gives by default."""
        return Passes(own=1 + BACKWARD, unprompted=self.uses_vit)

    def test_passes(self, task_aware: bool) -> Passes:
        """By default, a forward pass of what trains."""
        trained = self.training_passes(task_aware)
        return replace(trained, own=min(trained.own, 1.0))

    def typical_phases(self, task_aware: bool, train: TrainSettings) -> list[Phase]:
        """Those of a first task and of a later one."""
        tasks = (TaskOutline(index, task_aware, 1000, 10, (100,) * 10 * index) for index in (0, 1))
        return [phase for task in tasks for phase in self.declare_phases(task, train)]

    def needs_only_features(self, task_aware: bool, train: TrainSettings) -> bool:
        """Whether it declares no pass of its own. Its backbone may then be any timm model."""
        phases = self.typical_phases(task_aware, train)
        return not (self.test_passes(task_aware).own or any(each.passes.own or each.once.own for each in phases))

    def own_network(self, side: int) -> Network:
        """For a learner that does not use the ViT. By default its passes count as those of ViT-B/16."""
        return Network(flops=35e9, layers=50, weights=86e6)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        """What a tuned table searches, written as a search's `space` is. Keys that have no effect are left out."""
        rates = TUNED_RATES[self.training_passes(task_aware).trains_weights]
        return {"train.lr": rates, "train.logit_mask": ["seen", "batch", *["task"] * task_aware]}

    def image_size(self, stored: int) -> int:
        """The input's side, for a learner that does not use the ViT."""
        return stored

    @property
    def can_be_twin(self) -> bool:
        return bool(self.twin_keys)

    @property
    def is_oracle(self) -> bool:
        """Whether the learner is told the truth at test time, as an ablation."""
        return False

    @property
    def is_scored_midway(self) -> bool:
        """False for a learner that is not worth scoring before the last task's end. It must pick its own rows."""
        return True

    @property
    def only_metrics(self) -> tuple[str, ...]:
        """If any are named, the other built-in metrics would mean nothing for this learner, and have no value."""
        return ()

    def own_memory(self, train: TrainSettings) -> int:
        """The images that it replays from a memory of its own, beside `train.buffer`. Tables note them."""
        return 0

    def test_time_help(self, task_aware: bool) -> str | None:
        """What a prediction draws on beyond its own image, if anything. Tables mark such results."""
        return "is told each test image's task" if self.is_oracle else None


class HeadSettings(LearnerSettings):
    """For learners that end in one head over all classes."""

    head: Literal["linear", "cosine"] = setting("linear", "a cosine head has no bias, and divides by 0.1")

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.head": ["linear", "cosine"]}
