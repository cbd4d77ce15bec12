"""A scenario is a pure function from (labels, settings, seed) to tasks, each an ordered list of rows."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from clsweep.errors import InputError
from clsweep.plugins import blame
from clsweep.randomness import generator, seeded, seeded_beyond_torch
from clsweep.scenarios.blurry import BlurryDraw
from clsweep.scenarios.outline import Outline
from clsweep.scenarios.settings import (
    ClassIncremental,
    DomainIncremental,
    FileStream,
    ScenarioSettings,
    SiBlurry,
    TaskImbalanced,
    floor_share,
)
from clsweep.switches import switched


class BadScenario(InputError):
    """A user's scenario gave no stream."""


class Origins(NamedTuple):
    """Where the training images come from, for the scenarios that need more than their labels."""

    data: Outline
    #: Each one's row in the whole stored split, ascending.
    stored_rows: Tensor
    domains: Tensor | None


def make_tasks(
    settings: ScenarioSettings, labels: Tensor, classes: int, seed: int, origins: Origins | None = None
) -> list[Tensor]:
    if type(settings).make_tasks is ScenarioSettings.make_tasks:
        if isinstance(settings, DomainIncremental) and origins:
            numbers = map(origins.data.domain_names.index, settings.ordered_domains(origins.data, seed))
            return [torch.as_tensor(origins.domains == number).nonzero().flatten() for number in numbers]
        if isinstance(settings, FileStream) and origins:
            listed = map(torch.tensor, settings.listed.tasks)
            kept = origins.stored_rows
            return [torch.searchsorted(kept, rows[torch.isin(rows, kept)]) for rows in listed]
        if isinstance(settings, SiBlurry):
            return BlurryDraw(settings, classes, seed).tasks(labels)
        if isinstance(settings, TaskImbalanced):
            return _long_tail(settings, labels, classes, seed)
        if isinstance(settings, ClassIncremental):
            order, cuts = torch.tensor(settings.ordered_classes(classes, seed)), settings.class_cuts(classes)
            return [torch.isin(labels, order[start:stop]).nonzero().flatten() for start, stop in pairwise(cuts)]
    try:
        with switched(), seeded(seed, "tasks"), seeded_beyond_torch(seed, "tasks"):
            tasks = [torch.as_tensor(rows).cpu() for rows in settings.make_tasks(labels.clone(), classes)]
        return _checked(tasks, settings.tasks, len(labels))
    except (Exception, SystemExit) as error:  # the user's own code
        raise BadScenario(f"{type(settings).__name__}.make_tasks failed: {blame.in_a_line(error)}") from error


def hold_out(tasks: list[Tensor], labels: Tensor, share: float, seed: int) -> tuple[list[Tensor], Tensor]:
    """Take a validation split from the training data: the tasks that remain, and its rows.

    Each class gives `share` of its images. They come from those that the scenario discards where it has any, and
    otherwise from the stream, which keeps at least one.
    """
    streamed = torch.zeros(len(labels), dtype=torch.bool)
    streamed[torch.cat(tasks)] = True
    held = []
    for rows in _shuffled_classes(labels, int(labels.max()) + 1, generator(seed, "validation")):
        discarded = rows[~streamed[rows]]
        held.append((discarded if len(discarded) else rows[1:])[: max(1, floor_share(len(rows), share))])
    validation = torch.cat(held).sort().values
    return [rows[~torch.isin(rows, validation)] for rows in tasks], validation


def hold_out_of_each(tasks: list[Tensor], labels: Tensor, share: float, seed: int) -> tuple[list[Tensor], Tensor]:
    """The same, but every task gives that share of its own images of each class."""
    held = [rows[hold_out([torch.arange(len(rows))], labels[rows], share, seed)[1]] for rows in tasks]
    validation = torch.cat(held).sort().values
    return [rows[~torch.isin(rows, validation)] for rows in tasks], validation


def _checked(tasks: list[Tensor], count: int, images: int) -> list[Tensor]:
    if len(tasks) != count:
        raise ValueError(f"it gave {len(tasks)} tasks, and scenario.tasks is {count}")
    for index, rows in enumerate(tasks):
        if rows.ndim != 1 or (len(rows) and rows.dtype not in (torch.int64, torch.int32)):
            raise TypeError(f"task {index} must be a list of row numbers, not {rows.dtype} of shape {list(rows.shape)}")
        if ((rows < 0) | (rows >= images)).any():
            raise ValueError(f"task {index} names a row beyond the {images:,} training images")
    if not any(map(len, tasks)):
        raise ValueError("every task is empty")
    return [rows.long().clone() for rows in tasks]


def _long_tail(settings: TaskImbalanced, labels: Tensor, classes: int, seed: int) -> list[Tensor]:
    by_class = _shuffled_classes(labels, classes, generator(seed, "long tail"))
    by_class = [by_class[label] for label in settings.ordered_classes(classes, seed)]
    counts = settings.stream_counts([len(rows) for rows in by_class])
    kept = [rows[:count] for rows, count in zip(by_class, counts, strict=True)]
    tasks = [torch.cat(kept[start:stop]) for start, stop in pairwise(settings.class_cuts(classes))]
    if settings.order == "shuffled":
        return [tasks[task] for task in torch.randperm(len(tasks), generator=generator(seed, "task order"))]
    return tasks[::-1] if settings.order == "ascending" else tasks


def _shuffled_classes(labels: Tensor, classes: int, random: torch.Generator) -> list[Tensor]:
    order = torch.randperm(len(labels), generator=random)
    return [order[labels[order] == label] for label in range(classes)]
