"""The built-in scenarios. A user's own derives from `ScenarioSettings`, or from one of these."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from clsweep.errors import SettingError
from clsweep.scenarios.base import FORGETTING, ClassCounts, StreamLength, even_cuts
from clsweep.scenarios.base import DatasetInfo as DatasetInfo
from clsweep.scenarios.base import ScenarioSettings as ScenarioSettings
from clsweep.scenarios.base import TaskMask as TaskMask
from clsweep.scenarios.base import TrainingSet as TrainingSet
from clsweep.scenarios.orders import check_once_each, class_numbers, plain_name, positions, shuffled, some_of
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
ClassOrder = int | Literal["natural", "seed"] | tuple[int | str, ...]
_CLASS_ORDER = "a seed for NumPy's legacy generator, or the run's own; or a list or a file of names or numbers"
#: In Si-Blurry most classes arrive early: this share of the test set is in an average evaluation.
_BLURRY_SEEN_SHARE = 0.71


class OrderedClasses(ScenarioSettings):
    """A scenario whose classes arrive in an order that the user may give.

    A list or file for `class_order` names every class once, in any letter case. Quoted entries are names. Classes that
    `dataset.classes` leaves out are passed over, so one file serves every profile. Classes are numbered in the data's
    order, so the folders 0 to 11 come as 0, 1, 10, 11, 2. Where an order could mean names or numbers, write `{names:
    ORDER}` or `{numbers: ORDER}`.

    A table gives its only column, or the one headed `class`, `label`, `name`, `class_name`, `class_id` or
    `class_order`; names win over numbers. `{file: order.csv, column: picked}` names another, or a key of a JSON or YAML
    file, also beside `names` or `numbers`. `column: all` reads a grid with no header line by line.
    """

    class_order: ClassOrder | Literal["drawn"] = "natural"

    def fitted(self, data: DatasetInfo) -> Self:
        if isinstance(self.class_order, tuple) and data.class_names and data.classes:
            return replace(self, class_order=class_numbers(self.class_order, data.class_names, data.classes))
        return self

    def as_written(self) -> dict[str, Any]:
        if not isinstance(self.class_order, tuple):
            return super().as_written()
        return super().as_written() | {"scenario.class_order": {"numbers": list(self.class_order)}}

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

    has_even_tasks: ClassVar[bool] = False

    def inert(self) -> set[str]:
        return {"blurry_ratio"} if self.disjoint_ratio == 1 else set()

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        from clsweep.scenarios.draws import BlurryDraw

        return BlurryDraw(self, data.classes, seed).tasks(data.labels_N)

    def evaluation_sizes(self, data: DatasetInfo, validation: float = 0.0) -> tuple[float, float]:
        _, last = super().evaluation_sizes(data, validation)
        return _BLURRY_SEEN_SHARE * last, last


class IBlurry(SiBlurry):
    """Si-Blurry with tasks of equal size (Koh et al., 2022)."""

    has_even_tasks = True


class TaskImbalanced(OrderedClasses):
    """Task-aware tasks of consecutive classes, whose sizes follow a long tail (Hong et al., 2024)."""

    tasks: int = setting(10, "number of tasks", ge=1, le=10_000)
    order: Literal["descending", "ascending", "shuffled", "balanced", "one_shot"] | tuple[int, ...] = setting(
        "shuffled",
        "of the tasks' sizes, or a list of the tasks, with 0 the largest; balanced and one_shot are controls",
    )
    rho: float = setting(0.002, "the last class's size over the first's", gt=0, le=1)
    class_order: ClassOrder = setting("natural", _CLASS_ORDER, neutral="natural", ge=0, file="classes")

    task_aware = True
    train_defaults: ClassVar[dict[str, Any]] = {"logit_mask": "task", "augment": "resized_crop"}

    def inert(self) -> set[str]:
        return {"rho"} if self.order == "one_shot" else set()

    def check(self) -> None:
        if not isinstance(self.order, tuple):
            return
        if len(self.order) != self.tasks:
            raise SettingError("scenario.order", f"scenario.tasks is {self.tasks}, and it lists {len(self.order)}.")
        if missing := set(range(self.tasks)) - set(self.order):
            cause = f"it must hold each task once, from 0 for the largest to {self.tasks - 1} for the smallest"
            raise SettingError("scenario.order", f"{cause}, and lacks {min(missing)}.")

    def arranged(self, descending: list[T]) -> list[T]:
        """The tasks as they arrive, unless the seed shuffles them."""
        if isinstance(self.order, tuple):
            return [descending[task] for task in self.order]
        return descending[::-1] if self.order == "ascending" else descending

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        from clsweep.scenarios.draws import long_tail

        return long_tail(self, data.labels_N, data.classes, seed)

    def task_counts(self, data: DatasetInfo) -> list[ClassCounts]:
        return self.arranged(self.cut_by_class(data))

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
    """Task-aware tasks that each bring all the images of some new classes: plain class-incremental learning.

    With `increment`, the classes left over form a last, smaller task. With `tasks`, they are spread over the first
    tasks.
    """

    tasks: int = setting(10, "number of tasks, unless an increment decides it", ge=1, le=10_000)
    first_task: int = setting(0, "classes in the first task, the m of Bm-Incn; at 0 it is like the others", ge=0)
    increment: int | None = setting(None, "classes in each later task, the n of Bm-Incn; the last may have fewer", ge=1)
    class_order: ClassOrder = setting(1993, _CLASS_ORDER, ge=0, file="classes")

    task_aware = True
    train_defaults: ClassVar[dict[str, Any]] = TaskImbalanced.train_defaults

    def inert(self) -> set[str]:
        return {"tasks"} if self.increment else set()

    def fitted(self, data: DatasetInfo) -> Self:
        if data.classes is None:
            return self
        return replace(super().fitted(data), tasks=len(self.class_cuts(data.classes)) - 1)

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        import torch

        order = torch.tensor(self.ordered_classes(data.classes, seed))
        cuts = pairwise(self.class_cuts(data.classes))
        return [torch.isin(data.labels_N, order[start:stop]).nonzero().flatten() for start, stop in cuts]

    def check_classes(self, classes: int, is_masked: bool) -> None:
        super().check_classes(classes, is_masked=False)
        if is_masked:
            self.check_task_mask([stop - start for start, stop in pairwise(self.class_cuts(classes))])

    def tasks_key(self) -> str:
        return "scenario.increment" if self.increment else "scenario.tasks"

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
    """Task-aware tasks that each bring the same classes in a new domain. It needs data with domains.

    A training domain that `order` leaves out is neither trained on nor scored. `test_on: seen` is as in S-Prompts, and
    `all` as in RanPAC. Forgetting, plasticity and the matrix go by domain, and are null if no training domain has test
    images.
    """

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
    classes_recur = True
    tasks_are_domains = True
    train_defaults: ClassVar[dict[str, Any]] = TaskImbalanced.train_defaults

    def inert(self) -> set[str]:
        return {"tasks"}

    def check(self) -> None:
        if not self.order:
            raise SettingError("scenario.order", "it names no domain.")

    def fitted(self, data: DatasetInfo) -> Self:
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
            hold_out = "images" if len(order) == 1 or set(order) & set(data.domain_test_sizes) else "domain"
        if hold_out == "domain" and len(order) == 1:
            raise SettingError("scenario.hold_out", "the only training domain cannot be held out.")
        named = self.order if self.order == "seed" else tuple(order)
        return replace(self, tasks=len(order), order=named, hold_out=hold_out)

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        assert data.domains_N is not None, "`fitted` has checked that"
        numbers = map(data.info.domain_names.index, self.ordered_domains(data.info, seed))
        return [data.domains_N.eq(number).nonzero().flatten() for number in numbers]

    def task_counts(self, data: DatasetInfo) -> list[ClassCounts] | None:
        if not data.domain_train_counts:
            return None
        counts = (data.domain_train_counts[name] for name in self.ordered_domains(data, seed=0))
        return [{label: count for label, count in enumerate(each) if count} for each in counts]

    def trained_tasks(self, validation: float) -> int:
        # A domain's images may be near copies of one another, as a video's frames are.
        return self.tasks - bool(validation and self.hold_out == "domain")

    def ordered_domains(self, data: DatasetInfo, seed: int) -> list[str]:
        usual = list(data.domains or ())
        if not isinstance(self.order, tuple):
            return [usual[at] for at in shuffled(len(usual), seed)] if self.order == "seed" else usual
        if not data.is_prepared:  # all are taken to be of one size
            return usual[: self.tasks]
        order = [data.domain_names[at] for at in positions("scenario.order", self.order, data.domain_names, "domain")]
        check_once_each("scenario.order", order)
        if untrained := [name for name in order if name not in usual]:
            raise SettingError("scenario.order", f"there are no training images of {some_of(untrained)}.")
        return order

    def first_scored(self, task: int) -> int:
        return task if self.test_on == "seen" else 0

    def why_no_metric(self, metric: str, data: DatasetInfo, validation: float = 0.0) -> str | None:
        cause = super().why_no_metric(metric, data, validation)
        if cause or not data.is_prepared or metric not in (*FORGETTING, "plasticity"):
            return cause
        if self.trained_tasks(validation) < self.tasks:
            return "a whole domain is held out, and no other is scored. Choose a_last or a_avg."
        trained = self.order if isinstance(self.order, tuple) else data.domains or ()
        earlier = trained[:-1] if metric in FORGETTING and self.order != "seed" else trained
        if not validation and not set(earlier) & set(data.domain_test_sizes):
            return "the training domains that it is about have no test images. Choose a_last or a_avg."
        return None


class FileStream(ScenarioSettings):
    """An online stream whose every sample, and any bounds between its tasks, you give in a file.

    `samples` may also be a mapping, such as `{file: stream.csv, task_column: stage}`, with these keys:

    - `file`: the file, or a list of files that each begin a task.
    - `row_column`: by default `row`, `sample` or `sample_id`; else the only column, or an `index` or `id` beside none
      but tasks, classes and paths.
    - `task_column`, or `none`: by default `task`, `task_id`, `task_idx`, `session` or `experience`. An empty cell
      continues the task above, and so does NA, nan or - among numbers. A task may not come back.
    - `class_column`, or `none`: by default `class` or `label`. It is checked against the data.
    - `sample_list`: the CSV of `clsweep data show --samples`, for a file that gives images' paths in place of rows.
      Each path must be the end of exactly one there. Only a local source of image files has paths.

    Without a header, columns are called 1, 2 and so on. Rows count the whole training set, and those that
    `dataset.classes` or `dataset.train_per_class` leave out are passed over. To check the file, `plan` and `run` fetch
    the training set into this machine's cache. The store keeps a copy of the order, so `predict` and `show --out` do
    not need the file. A search's winner does.
    """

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

    def fitted(self, data: DatasetInfo) -> Self:
        if data.is_prepared and (last := max(map(max, self.listed.tasks))) >= data.stored_rows:
            cause = f"it names row {last:,}, and the training images are numbered from 0 to {data.stored_rows - 1:,}."
            raise SettingError("scenario.samples", cause)
        return replace(self, tasks=len(self.listed.tasks))

    def draw_tasks(self, data: TrainingSet, seed: int) -> "Sequence[Tensor]":
        import torch

        kept = data.stored_rows_N
        return [torch.searchsorted(kept, rows[torch.isin(rows, kept)]) for rows in map(torch.tensor, self.listed.tasks)]

    def check_stream(self, data: DatasetInfo) -> None:
        if data.read_labels is None:
            return
        # A file that counts its rows otherwise would give another stream, and nothing else would show it.
        labels, rows = data.read_labels(), (row for task in self.listed.tasks for row in task)
        for row, given in zip(rows, self.listed.classes, strict=False):
            if given and row in labels:
                name = data.class_names[labels[row]]
                if plain_name(given) not in (plain_name(name), plain_name(str(labels[row]))):
                    cause = f"it gives row {row:,} the class '{given}', and that image is of '{name}'."
                    raise SettingError("scenario.samples", f"{cause} `clsweep data show --samples` lists the rows.")
        if empty := [number for number, counts in enumerate(self.task_counts(data) or (), 1) if not counts]:
            cause = "dataset.classes and dataset.train_per_class leave none of the samples"
            raise SettingError("scenario.samples", f"{cause} of task {empty[0]}.")

    def task_counts(self, data: DatasetInfo) -> list[ClassCounts] | None:
        if data.read_labels is None:
            return None
        labels = data.read_labels()
        return [Counter(labels[row] for row in task if row in labels) for task in self.listed.tasks]

    def stream_length(self, data: DatasetInfo, validation: float = 0.0) -> StreamLength | None:
        if data.read_labels:
            return super().stream_length(data, validation)
        listed = sum(map(len, self.listed.tasks))
        kept = sum(data.train_counts) / data.stored_rows if data.is_prepared else 1
        return StreamLength(round(kept * listed), listed, data.is_prepared and kept == 1 and not validation)

    def tasks_key(self) -> str:
        return "scenario.samples"


class FileTasks(FileStream):
    """Task-aware tasks whose samples you give in a file. Each epoch shuffles a task anew.

    `samples` is read as for `file_stream`, which `clsweep list file_stream` describes.
    """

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
