"""A scenario is a pure function from (labels, settings, seed) to tasks, each an ordered list of rows."""

from itertools import pairwise

import torch
from torch import Tensor

from clsweep.randomness import generator
from clsweep.scenarios.blurry import BlurryDraw
from clsweep.scenarios.settings import ScenarioSettings, SiBlurry, TaskImbalanced, even_cuts, floor_share


def make_tasks(settings: ScenarioSettings, labels: Tensor, classes: int, seed: int) -> list[Tensor]:
    if isinstance(settings, SiBlurry):
        return BlurryDraw(settings, classes, seed).tasks(labels)
    assert isinstance(settings, TaskImbalanced)
    return _long_tail(settings, labels, classes, seed)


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


def _long_tail(settings: TaskImbalanced, labels: Tensor, classes: int, seed: int) -> list[Tensor]:
    by_class = _shuffled_classes(labels, classes, generator(seed, "long tail"))
    counts = settings.stream_counts([len(rows) for rows in by_class])
    kept = [rows[:count] for rows, count in zip(by_class, counts, strict=True)]
    tasks = [torch.cat(kept[start:stop]) for start, stop in pairwise(even_cuts(classes, settings.tasks))]
    if settings.order == "shuffled":
        return [tasks[task] for task in torch.randperm(len(tasks), generator=generator(seed, "task order"))]
    return tasks[::-1] if settings.order == "ascending" else tasks


def _shuffled_classes(labels: Tensor, classes: int, random: torch.Generator) -> list[Tensor]:
    order = torch.randperm(len(labels), generator=random)
    return [order[labels[order] == label] for label in range(classes)]
