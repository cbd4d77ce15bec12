"""The `scenario` section, and the sizes that follow from it without drawing anything."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from clsweep.errors import SettingError
from clsweep.scenarios.orders import check_once_each, class_numbers, positions, shuffled, some_of
from clsweep.scenarios.outline import Outline
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings, setting

if TYPE_CHECKING:
    from torch import Tensor

TaskMask = Literal["new", "own", "seen"]
ClassOrder = int | Literal["natural", "seed"] | tuple[int | str, ...]
_CLASS_ORDER = "a seed for NumPy's legacy generator, or the run's own; or a list or a file of names or numbers"


def floor_share(count: int, ratio: float) -> int:
    """⌊count × ratio⌋ for the decimal that was typed: in binary, 100 × 0.29 is just under 29."""
    return math.floor(count * Fraction(repr(ratio)))


def even_cuts(count: int, parts: int) -> list[int]:
    """The bounds of equal parts, with the remainder spread over the first."""
    return [0, *accumulate(count // parts + (part < count % parts) for part in range(parts))]


class ScenarioSettings(Settings):
    name: str
    tasks: int = setting(5, "number of tasks", ge=1, le=10_000)

    #: Raise it when a change alters results: it is part of every run's id.
    revision: ClassVar[int] = 1
    #: Task-aware scenarios train for epochs on each task; the others stream each sample once.
    task_aware: ClassVar[bool] = False
    #: What the task mask allows: the classes that the task is the first to bring, all its own, or all seen so far.
    task_mask: ClassVar[TaskMask] = "new"
    train_defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        overrides = {name for name in vars(cls) if callable(getattr(super(cls, cls), name, None))}
        if "inert" not in overrides and any(not name.startswith("__") and name != "check" for name in overrides):
            cls.inert = Settings.inert  # type: ignore[method-assign]  # a parent speaks only for its own code

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        # A stored run has lists in place of tuples.
        return super().from_values({key: tuple(v) if isinstance(v, list) else v for key, v in values.items()})

    def fitted(self, data: Outline) -> Self:
        """With whatever the data decides filled in, such as the number of tasks. Fitting twice changes nothing."""
        return self

    def class_cuts(self, classes: int) -> list[int]:
        """The bounds of the tasks among the classes, as those arrive. Where they are drawn, a typical draw."""
        return even_cuts(classes, self.tasks)

    def stream_counts(self, available: list[int]) -> list[int]:
        """How many images of each class are trained on."""
        return available

    def make_tasks(self, labels_N: "Tensor", classes: int) -> "Sequence[Tensor]":
        """A user's scenario defines it: each task's rows of the training set, in order. Random draws are seeded."""
        raise NotImplementedError(f"{type(self).__name__} must define `make_tasks`.")


class OrderedClasses(ScenarioSettings):
    class_order: ClassOrder | Literal["drawn"] = "natural"

    def fitted(self, data: Outline) -> Self:
        if isinstance(self.class_order, tuple) and data.class_names and data.classes:
            return replace(self, class_order=class_numbers(self.class_order, data.class_names, data.classes))
        return self

    def ordered_classes(self, classes: int, seed: int) -> list[int]:
        order = seed if self.class_order == "seed" else self.class_order
        if isinstance(order, int):
            return shuffled(classes, order)
        if isinstance(order, tuple) and sorted(map(str, order)) == sorted(map(str, range(classes))):
            return list(map(int, order))
        if isinstance(order, tuple):
            raise SettingError("scenario.class_order", f"it must hold each number from 0 to {classes - 1} once.")
        return list(range(classes))


class SiBlurry(OrderedClasses):
    """Online tasks of random sizes, with blurry classes that leak between them (Moon et al., 2023)."""

    disjoint_ratio: float = setting(0.5, "share of classes that stay within one task", ge=0, le=1)
    blurry_ratio: float = setting(0.1, "share of the other classes' samples that change task", ge=0, le=1)
    class_order: ClassOrder | Literal["drawn"] = setting(
        "drawn", f"the disjoint classes and then the blurry ones: {_CLASS_ORDER}", neutral="drawn", ge=0, file="classes"
    )

    def inert(self) -> set[str]:
        return {"blurry_ratio"} if self.disjoint_ratio == 1 else set()


class IBlurry(SiBlurry):
    """Si-Blurry with tasks of equal size (Koh et al., 2022)."""


class TaskImbalanced(OrderedClasses):
    """Task-aware tasks of consecutive classes, whose sizes follow a long tail (Hong et al., 2024)."""

    tasks: int = setting(10, "number of tasks", ge=1, le=10_000)
    order: Literal["descending", "ascending", "shuffled", "balanced", "one_shot"] = setting(
        "shuffled", "of the tasks' sizes; balanced and one_shot are controls"
    )
    rho: float = setting(0.002, "the last class's size over the first's", gt=0, le=1)
    class_order: ClassOrder = setting("natural", _CLASS_ORDER, neutral="natural", ge=0, file="classes")

    task_aware = True
    train_defaults: ClassVar[dict[str, Any]] = {"logit_mask": "task", "augment": "resized_crop"}

    def inert(self) -> set[str]:
        return {"rho"} if self.order == "one_shot" else set()

    def stream_counts(self, available: list[int]) -> list[int]:
        classes = len(available)
        if classes < self.tasks:
            raise SettingError("scenario.tasks", f"{classes} classes cannot fill {self.tasks} tasks.")
        cuts = even_cuts(classes, self.tasks)
        first_of_task = [start for start, stop in pairwise(cuts) for _ in range(start, stop)]
        # The nudge keeps an exact power, such as 100 × 0.1², from rounding down.
        tail = [max(1, int(max(available) * self.rho ** (first / (classes - 1)) + 1e-9)) for first in first_of_task]
        wanted = list(map(min, tail, available))
        if self.order == "balanced":
            shares = even_cuts(sum(wanted), classes)
            wanted = [stop - start for start, stop in pairwise(shares)]
        elif self.order == "one_shot":
            wanted = [1] * classes
        return list(map(min, wanted, available))


class ClassIncremental(OrderedClasses):
    """Task-aware tasks that each bring all the images of some new classes: plain class-incremental learning."""

    tasks: int = setting(10, "number of tasks, unless an increment decides it", ge=1, le=10_000)
    first_task: int = setting(0, "classes in the first task, the m of Bm-Incn; at 0 it is like the others", ge=0)
    increment: int | None = setting(None, "classes in each later task, the n of Bm-Incn; the last may have fewer", ge=1)
    class_order: ClassOrder = setting(1993, _CLASS_ORDER, ge=0, file="classes")

    task_aware = True
    train_defaults: ClassVar[dict[str, Any]] = TaskImbalanced.train_defaults

    def inert(self) -> set[str]:
        return {"tasks"} if self.increment else set()

    def fitted(self, data: Outline) -> Self:
        if data.classes is None:
            return self
        return replace(super().fitted(data), tasks=len(self.class_cuts(data.classes)) - 1)

    def class_cuts(self, classes: int) -> list[int]:
        first = self.first_task
        if first >= classes:
            raise SettingError("scenario.first_task", f"{first} of {classes} classes leave none for a later task.")
        if self.increment:
            return [0, *range(first or self.increment, classes, self.increment), classes]
        if not first:
            return even_cuts(classes, self.tasks)
        if not 0 < self.tasks - 1 <= classes - first:
            cause = f"the first task leaves {classes - first} of {classes} classes"
            raise SettingError("scenario.tasks", f"{cause}, so there can be 2 to {classes - first + 1} tasks.")
        return [0, *(first + cut for cut in even_cuts(classes - first, self.tasks - 1))]


class DomainIncremental(ScenarioSettings):
    """Task-aware tasks that each bring the same classes in a new domain. It needs data with domains."""

    tasks: int = setting(5, "number of tasks, which the domains decide", ge=1, le=10_000)
    order: Literal["usual", "seed"] | tuple[str | int, ...] = setting(
        "usual", "of the training domains: the data set's, one drawn from the run's seed, or a list of some or all"
    )
    test_on: Literal["seen", "all"] = setting("seen", "the training domains that are scored; test-only ones always are")
    hold_out: Literal["auto", "images", "domain"] = setting(
        "auto",
        "for a search: a share of each domain, or the last domain; auto: that, if only unseen ones are tested",
    )

    task_aware = True
    task_mask = "seen"
    train_defaults: ClassVar[dict[str, Any]] = TaskImbalanced.train_defaults

    def inert(self) -> set[str]:
        return {"tasks"}

    def check(self) -> None:
        if not self.order:
            raise SettingError("scenario.order", "it names no domain.")

    def fitted(self, data: Outline) -> Self:
        if data.domains is not None and not data.domains:
            advice = "Use the data set domains, with a folder for each, or another that has them."
            raise SettingError("scenario.name", f"domain needs data with domains, and this has none. {advice}")
        if not data.is_prepared:
            known = self.order if isinstance(self.order, tuple) else data.domains
            return replace(self, tasks=len(known)) if known else self
        order, hold_out = self.ordered_domains(data, seed=0), self.hold_out
        if not self.scored_domains(data, order):
            raise SettingError("scenario.order", f"no test image is of {some_of(order)}. Add a domain that has some.")
        if hold_out == "auto":
            hold_out = "images" if len(order) == 1 or set(order) & set(data.tested) else "domain"
        if hold_out == "domain" and len(order) == 1:
            raise SettingError("scenario.hold_out", "the only training domain cannot be held out.")
        named = self.order if self.order == "seed" else tuple(order)
        return replace(self, tasks=len(order), order=named, hold_out=hold_out)

    def ordered_domains(self, data: Outline, seed: int) -> list[str]:
        usual = list(data.domains or ())
        if not isinstance(self.order, tuple):
            return [usual[at] for at in shuffled(len(usual), seed)] if self.order == "seed" else usual
        order = [data.domain_names[at] for at in positions("scenario.order", self.order, data.domain_names, "domain")]
        check_once_each("scenario.order", order)
        if untrained := [name for name in order if name not in usual]:
            raise SettingError("scenario.order", f"there are no training images of {some_of(untrained)}.")
        return order

    def scored_domains(self, data: Outline, order: Sequence[str]) -> dict[str, int]:
        """For each domain whose test images count, the task from whose end they do."""
        trained = {name: self.first_scored(task) for task, name in enumerate(order) if name in data.tested}
        return trained | {name: 0 for name in data.tested if name not in (data.domains or ())}

    def first_scored(self, task: int) -> int:
        return task if self.test_on == "seen" else 0


class FileStream(ScenarioSettings):
    """An online stream whose every sample, and any bounds between its tasks, you give in a file."""

    tasks: int = setting(1, "number of tasks, which the file decides", ge=1, le=10_000)
    #: A `SampleOrder`; in a run that is read back from its result, only the hash.
    samples: str = setting("", "a file with each sample's `row`, in order, and perhaps its `task`", file="samples")

    def inert(self) -> set[str]:
        return {"tasks"}

    def check(self) -> None:
        if not self.samples:
            advice = "`clsweep data show --samples` writes one to start from."
            raise SettingError("scenario.samples", f"{self.name} needs the file that lists its samples. {advice}")

    @property
    def listed(self) -> SampleOrder:
        assert isinstance(self.samples, SampleOrder), "only its hash is at hand"
        return self.samples

    def fitted(self, data: Outline) -> Self:
        if data.is_prepared and (last := max(map(max, self.listed.tasks))) >= data.rows:
            cause = f"it names row {last:,}, and the training images are numbered from 0 to {data.rows - 1:,}."
            raise SettingError("scenario.samples", cause)
        return replace(self, tasks=len(self.listed.tasks))


class FileTasks(FileStream):
    """Task-aware tasks whose samples you give in a file. Each epoch shuffles a task anew."""

    task_aware = True
    task_mask = "own"
    train_defaults: ClassVar[dict[str, Any]] = TaskImbalanced.train_defaults


SCENARIOS: dict[str, type[ScenarioSettings]] = {
    "si_blurry": SiBlurry,
    "i_blurry": IBlurry,
    "ticl": TaskImbalanced,
    "cil": ClassIncremental,
    "domain": DomainIncremental,
    "file_stream": FileStream,
    "file_tasks": FileTasks,
}
