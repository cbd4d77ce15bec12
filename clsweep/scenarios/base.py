"""What a scenario is told of the data, and all that the rest of clsweep asks of it. Importing it needs no torch."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

from clsweep.errors import SettingError
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings, setting

if TYPE_CHECKING:
    from torch import Tensor

TaskMask = Literal["new", "own", "seen"]
#: A task's training images of each class that it has.
ClassCounts = dict[int, int]
FORGETTING = ("forgetting", "max_forgetting")
#: How far a data set may lie above its usual size.
_LEEWAY = 1.05


@dataclass(frozen=True)
class DatasetInfo:
    """Of the subset that a run takes. Until the data is prepared only what is usual is known, which may be nothing."""

    classes: int | None = None
    #: Those with training images, in the usual order.
    domains: Sequence[str] | None = None
    #: Images of each class.
    train_counts: Sequence[int] = ()
    test_counts: Sequence[int] = ()
    #: For each domain that has any: its training images of each class, and its test images.
    domain_train_counts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    domain_test_sizes: Mapping[str, int] = field(default_factory=dict)

    #: The rest is empty until the data is prepared. The names are all of them, by their numbers.
    class_names: Sequence[str] = ()
    domain_names: Sequence[str] = ()
    #: In the whole stored training split.
    stored_rows: int = 0
    #: Gives the class of each training image by its stored row. It may fetch the images, so only a plan offers it.
    read_labels: Callable[[], Mapping[int, int]] | None = None

    @property
    def is_prepared(self) -> bool:
        return bool(self.class_names)


class TrainingSet(NamedTuple):
    """N training images. A task lists their rows, which count from 0 to N - 1."""

    info: DatasetInfo
    labels_N: "Tensor"
    classes: int
    #: Each one's row in the whole stored split, ascending.
    stored_rows_N: "Tensor"
    #: Each one's place in `info.domain_names`. None without domains.
    domains_N: "Tensor | None" = None


class StreamLength(NamedTuple):
    expected: int
    at_most: int
    is_exact: bool = False


class ScenarioSettings(Settings):
    """A scenario defines `make_tasks` or `draw_tasks`. The other defaults suit tasks that share the classes out."""

    name: str
    tasks: int = setting(5, "number of tasks", ge=1, le=10_000)

    #: Raise it when a change alters results: it is part of every run's id.
    revision: ClassVar[int] = 1
    #: Task-aware scenarios train for epochs on each task; the others stream each sample once.
    task_aware: ClassVar[bool] = False
    #: What the task mask allows: the classes that the task is the first to bring, all its own, or all seen so far.
    task_mask: ClassVar[TaskMask] = "new"
    #: Whether they do whatever the data. A learner that needs tasks of new classes is then refused at once.
    classes_recur: ClassVar[bool] = False
    #: Whether each task is the domain that `ordered_domains` gives it, and scores are kept for each domain.
    tasks_are_domains: ClassVar[bool] = False
    train_defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        overrides = {name for name in vars(cls) if callable(getattr(super(cls, cls), name, None))}
        if "inert" not in overrides and any(not name.startswith("__") and name != "check" for name in overrides):
            cls.inert = Settings.inert  # type: ignore[method-assign]  # a parent speaks only for its own code
        nearest = next(vars(each) for each in cls.__mro__ if {"make_tasks", "draw_tasks"} & vars(each).keys())
        if "draw_tasks" not in nearest:  # so a subclass's `make_tasks` replaces its parent's `draw_tasks`
            cls.draw_tasks = ScenarioSettings.draw_tasks  # type: ignore[method-assign]

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        # A stored run has lists in place of tuples.
        return super().from_values({key: tuple(v) if isinstance(v, list) else v for key, v in values.items()})

    # The stream

    def fitted(self, data: DatasetInfo) -> Self:
        """With whatever the data decides filled in, such as the number of tasks. Fitting twice changes nothing."""
        return self

    def make_tasks(self, labels_N: "Tensor", classes: int) -> "Sequence[Tensor]":
        """Each task's rows of the training set, in order. The global random generators are seeded."""
        raise NotImplementedError(f"{type(self).__name__} must define `make_tasks`.")

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        """The same, for a scenario that needs more than the labels."""
        return self.make_tasks(data.labels_N, data.classes)

    def check_stream(self, data: DatasetInfo) -> None:
        """Raise `SettingError` if it cannot be drawn from this prepared data. A plan asks before it trains."""

    # Its sizes, told without drawing it

    def class_cuts(self, classes: int) -> list[int]:
        """The bounds of the tasks among the classes, as those arrive. Where they are drawn, a typical draw."""
        return even_cuts(classes, self.tasks)

    def stream_counts(self, available: list[int]) -> list[int]:
        """How many images of each class are trained on."""
        return available

    def task_counts(self, data: DatasetInfo) -> list[ClassCounts] | None:
        """Each task's images. With None, `class_cuts` and `stream_counts` give an estimate."""
        return None

    def trained_counts(self, data: DatasetInfo, validation: float = 0.0) -> list[ClassCounts]:
        """The tasks that are trained on, less the share `validation` that a search holds out."""
        tasks = self.task_counts(data) or self.cut_by_class(data)
        if not validation:
            return tasks
        if (trained := self.trained_tasks(validation)) < self.tasks:
            return tasks[:trained]
        if self.tasks_are_domains:
            return [{label: n - held_out(n, validation) for label, n in task.items()} for task in tasks]
        streamed = Counter[int]()
        for task in tasks:
            streamed.update(task)
        # A class gives its validation images from those that the scenario discards, if there are any.
        left = [
            1 - held_out(n, validation) / n if 0 < n <= streamed[label] else 1
            for label, n in enumerate(data.train_counts)
        ]
        return [{label: round(n * left[label]) for label, n in task.items()} for task in tasks]

    def cut_by_class(self, data: DatasetInfo) -> list[ClassCounts]:
        counts = list(enumerate(self.stream_counts(list(data.train_counts))))
        return [dict(counts[start:stop]) for start, stop in pairwise(self.class_cuts(len(counts)))]

    def stream_length(self, data: DatasetInfo, validation: float = 0.0) -> StreamLength | None:
        """None while too little is known of the data."""
        if not data.train_counts:
            return None
        samples = sum(sum(task.values()) for task in self.trained_counts(data, validation))
        return StreamLength(samples, samples if data.is_prepared else int(samples * _LEEWAY), data.is_prepared)

    def check_classes(self, classes: int, is_masked: bool) -> None:
        """Raise `SettingError` if so many classes are too few. `is_masked` if `train.logit_mask` is `task`."""
        if not self.task_aware or self.task_mask != "new":
            return  # its tasks need not share the classes out
        if classes < self.tasks:
            raise SettingError("scenario.tasks", f"{classes} classes cannot fill {self.tasks} tasks.")
        if is_masked and classes < 2 * self.tasks:
            cause = f"{classes} classes in {self.tasks} tasks leave a task of one class, which learns nothing under the"
            raise SettingError("scenario.tasks", f"{cause} task mask. Use at most {classes // 2} tasks.")

    def check_task_mask(self, classes_per_task: list[int]) -> None:
        if self.task_mask != "seen" and 1 in classes_per_task:
            cause = f"task {classes_per_task.index(1) + 1} has one class, which learns nothing under the task mask."
            raise SettingError(self.tasks_key(), f"{cause} Choose other tasks, or set train.logit_mask to seen.")

    def tasks_key(self) -> str:
        """The key that a message blames for tasks that do not suit a learner."""
        return "scenario.tasks"

    # What is scored

    def trained_tasks(self, validation: float) -> int:
        """A search's run is scored on any further tasks, in place of a share of the images."""
        return self.tasks

    def ordered_domains(self, data: DatasetInfo, seed: int) -> list[str]:
        """Each task's, if `tasks_are_domains`."""
        return list(data.domains or ())

    def first_scored(self, task: int) -> int:
        """The task from whose end this task's domain is scored."""
        return task

    def scored_domains(self, data: DatasetInfo, order: Sequence[str], validation: float = 0.0) -> dict[str, int]:
        """For each domain that is scored, the task from whose end it is."""
        if held := order[self.trained_tasks(validation) :] if validation else ():
            return dict.fromkeys(held, 0)
        trained = {name: self.first_scored(task) for task, name in enumerate(order)}
        if validation:
            return trained
        unseen = {name: 0 for name in data.domain_test_sizes if name not in (data.domains or ())}
        return {name: task for name, task in trained.items() if name in data.domain_test_sizes} | unseen

    def evaluation_sizes(self, data: DatasetInfo, validation: float = 0.0) -> tuple[float, float]:
        """About how many images an average evaluation scores, and the last one."""
        tasks = self.trained_counts(data, validation)
        if self.tasks_are_domains and data.domain_train_counts:
            share = validation if len(tasks) == self.tasks else 1
            held = {name: share * sum(counts) for name, counts in data.domain_train_counts.items()}
            sizes = held if validation else data.domain_test_sizes
            due = self.scored_domains(data, self.ordered_domains(data, 0), validation).items()
            scored = [sum(sizes[name] for name, first in due if first <= task) for task in range(len(tasks))]
            return fmean(scored), scored[-1]
        total = validation * sum(data.train_counts) or sum(data.test_counts)
        seen = map(len, accumulate(tasks, lambda earlier, task: earlier | task))
        return total * fmean(seen) / len(data.train_counts), total

    def why_no_metric(self, metric: str, data: DatasetInfo, validation: float = 0.0) -> str | None:
        """Why its runs will have no value for the metric, and what to do about it."""
        if self.task_aware and metric in ("a_auc", "step_gflop", "step_ms"):
            return f"only online scenarios measure it, and {self.name} is task-aware. Choose a_avg or a_last."
        if not self.task_aware and metric in ("plasticity", "max_forgetting"):
            return f"only task-aware scenarios measure it, and {self.name} is online. Choose another metric."
        if not self.tasks_are_domains and metric == "a_domains":
            return f"only a scenario whose tasks are domains measures it, and this is {self.name}. Choose a_last."
        if metric in FORGETTING and self.trained_tasks(validation) == 1:
            advice = "Use more tasks" if "tasks" in self.inert() else "Raise scenario.tasks"
            return f"with one task there is nothing to forget. {advice}, or choose another metric."
        return None

    # Its keys outside a run

    def sample_orders(self) -> dict[str, SampleOrder]:
        """What its `file="samples"` keys hold, by dotted key. A run's id and its record have only their hashes."""
        keys = (key for key, declared in self.fields().items() if declared.metadata.get("file") == "samples")
        return {f"scenario.{key}": order for key in keys if (order := self.values()[key])}

    def as_written(self) -> dict[str, Any]:
        """What an experiment file must say, by dotted key, where a fitted value would not be read back as itself."""
        return {key: order.source for key, order in self.sample_orders().items() if isinstance(order, SampleOrder)}


def floor_share(count: int, ratio: float) -> int:
    """⌊count × ratio⌋ for the decimal that was typed: in binary, 100 × 0.29 is just under 29."""
    return math.floor(count * Fraction(repr(ratio)))


def even_cuts(count: int, parts: int) -> list[int]:
    """The bounds of equal parts, with the remainder spread over the first."""
    return [0, *accumulate(count // parts + (part < count % parts) for part in range(parts))]


def held_out(images: int, validation: float) -> int:
    """What a class gives to the validation set when all its images are in the stream, which keeps at least one."""
    return min(images - 1, max(1, floor_share(images, validation))) if images and validation else 0
