"""A scenario's tasks laid end to end, and what follows from a position in them."""

from bisect import bisect_left
from itertools import accumulate

import torch
from torch import Tensor

from clsweep.randomness import generator
from clsweep.scenarios.settings import TaskMask


class Stream:
    def __init__(self, tasks: list[Tensor], labels_N: Tensor, classes: int, task_mask: TaskMask = "new") -> None:
        self.tasks, self.class_count, self._task_mask = tasks, classes, task_mask
        self.rows = torch.cat(tasks)
        #: Samples before each task, and after the last.
        self.starts = [0, *accumulate(map(len, tasks))]
        first_at: dict[int, int] = {}
        for position, label in enumerate(labels_N[self.rows].tolist()):
            first_at.setdefault(label, position)
        #: In order of arrival, so the classes seen at any time are a prefix of it.
        self.classes = torch.tensor(list(first_at))
        self._arrivals = list(first_at.values())
        counts_TC = torch.stack([labels_N[rows].bincount(minlength=classes)[self.classes] for rows in tasks])
        self.composition: list[list[int]] = counts_TC.tolist()
        self._counts_before_TC = counts_TC.cumsum(dim=0) - counts_TC

    def counts_before(self, task: int) -> tuple[int, ...]:
        """The samples that each of `classes` has in the earlier tasks."""
        return tuple(self._counts_before_TC[task].tolist())

    def seen(self, samples: int) -> Tensor:
        """The classes among the first `samples` of the stream."""
        return self.classes[: bisect_left(self._arrivals, samples)]

    def competing(self, task: int, samples: int) -> Tensor:
        """The classes that the task mask allows, once `samples` of the stream have arrived."""
        seen = self.seen(samples)
        if self._task_mask == "own":
            return seen[torch.tensor(self.composition[task][: len(seen)]) > 0]
        return seen if self._task_mask == "seen" else seen[len(self.seen(self.starts[task])) :]

    def as_mask(self, classes: Tensor) -> Tensor:
        return torch.zeros(self.class_count, dtype=torch.bool).index_fill(0, classes, True)


class Reservoir:
    """A uniform sample of the stream so far (Vitter, 1985). It follows from the seed, so it is never saved."""

    def __init__(self, size: int, stream_rows: Tensor, seed: int) -> None:
        self.size, self._stream = size, stream_rows.tolist()
        draws = torch.rand(len(stream_rows), generator=generator(seed, "reservoir"), dtype=torch.float64)
        self._slots = (draws * torch.arange(1, len(draws) + 1)).long().tolist()
        self._rows: list[int] = []
        self._offered = 0

    def after(self, samples: int) -> Tensor:
        """The rows held once the first `samples` have been offered."""
        if samples < self._offered:  # another group of members goes through the same task
            self._rows, self._offered = [], 0
        for position in range(self._offered, samples):
            if position < self.size:
                self._rows.append(self._stream[position])
            elif self._slots[position] < self.size:
                self._rows[self._slots[position]] = self._stream[position]
        self._offered = samples
        return torch.tensor(self._rows, dtype=torch.long)
