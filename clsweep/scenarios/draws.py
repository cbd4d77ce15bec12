"""The random draws of the built-in scenarios."""

from itertools import pairwise

import torch
from torch import Tensor

from clsweep.randomness import generator
from clsweep.scenarios.base import even_cuts, floor_share
from clsweep.scenarios.settings import SiBlurry, TaskImbalanced


class BlurryDraw:
    """Si-Blurry and i-Blurry. The draws come in the released program's order, so a seed gives the paper's stream."""

    def __init__(self, settings: SiBlurry, classes: int, seed: int) -> None:
        self.settings = settings
        self.generator = torch.Generator().manual_seed(seed)
        order = torch.randperm(classes, generator=self.generator)
        if settings.class_order != "drawn":
            order = torch.tensor(settings.ordered_classes(classes, seed))
        disjoint = floor_share(classes, settings.disjoint_ratio)
        self.disjoint_classes = order[:disjoint].split(self._sizes(disjoint))
        self.blurry_classes = order[disjoint:].split(self._sizes(classes - disjoint))

    def tasks(self, labels: Tensor) -> list[Tensor]:
        disjoint = [torch.isin(labels, classes).nonzero().flatten() for classes in self.disjoint_classes]
        blurry = [torch.isin(labels, classes).nonzero().flatten() for classes in self.blurry_classes]
        if self.settings.has_even_tasks:
            given = [floor_share(len(rows), self.settings.blurry_ratio) for rows in blurry]
            taken = self._sizes(sum(given))
        else:
            given = taken = self._sizes(floor_share(sum(map(len, blurry)), self.settings.blurry_ratio))
        pool = self._shuffle(torch.cat([rows[:quota] for rows, quota in zip(blurry, given, strict=True)]))
        tasks = []
        for task, quota in enumerate(taken):
            tasks.append(self._shuffle(torch.cat([disjoint[task], blurry[task][given[task] :], pool[:quota]])))
            pool = pool[quota:]
        return tasks

    def _sizes(self, count: int) -> list[int]:
        tasks = self.settings.tasks
        if self.settings.has_even_tasks or count == 0:
            cuts = even_cuts(count, tasks)
        else:
            cuts = [0, *sorted(torch.randint(0, count, (tasks - 1,), generator=self.generator).tolist()), count]
        return [stop - start for start, stop in pairwise(cuts)]

    def _shuffle(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.generator)]


def long_tail(settings: TaskImbalanced, labels: Tensor, classes: int, seed: int) -> list[Tensor]:
    by_class = shuffled_classes(labels, classes, generator(seed, "long tail"))
    by_class = [by_class[label] for label in settings.ordered_classes(classes, seed)]
    counts = settings.stream_counts([len(rows) for rows in by_class])
    kept = [rows[:count] for rows, count in zip(by_class, counts, strict=True)]
    tasks = [torch.cat(kept[start:stop]) for start, stop in pairwise(settings.class_cuts(classes))]
    if settings.order == "shuffled":
        return [tasks[task] for task in torch.randperm(len(tasks), generator=generator(seed, "task order"))]
    return settings.arranged(tasks)


def shuffled_classes(labels: Tensor, classes: int, random: torch.Generator) -> list[Tensor]:
    order = torch.randperm(len(labels), generator=random)
    return [order[labels[order] == label] for label in range(classes)]
