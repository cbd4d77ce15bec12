"""What a learner logs. The sums stay on the device until an evaluation, so that no update waits for the host."""

import math
import re

import torch
from torch import Tensor

from clsweep.engine.workers import Workers
from clsweep.history import METRICS

MOST_SCALARS = 256
_NAME = re.compile(r"\w[\w./ -]{0,99}", re.ASCII)  # what MLflow takes for a key
_RESERVED = {*METRICS, "id", "samples", "task", "task_end", "accuracy", "loss", "seconds", "probe"}
_RESERVED |= {"anytime_accuracy", "task_end_accuracy"}


class Scalars:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.sums: dict[str, Tensor] = {}
        self.counts: dict[str, int] = {}

    def accumulate(self, logged: list[tuple[str, Tensor | float]]) -> None:
        """Empties the list."""
        for name, value in logged:
            value = value.detach() if isinstance(value, Tensor) else value
            if name not in self.sums:
                self._register(name, value.shape if isinstance(value, Tensor) else ())
            self.sums[name] += value
            self.counts[name] += 1
        logged.clear()

    def take_means(self) -> dict[str, float]:
        """Since they were last taken, and over all workers."""
        means: dict[str, float] = {}
        for name in sorted(self.sums):
            mean = (self._workers.sum(self.sums[name]) / (self.counts[name] * self._workers.count)).tolist()
            means |= {f"{name}/{at}": each for at, each in enumerate(mean)} if isinstance(mean, list) else {name: mean}
        self.sums, self.counts = {}, {}
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}

    def _register(self, name: str, shape: tuple[int, ...]) -> None:
        if name in _RESERVED or not _NAME.fullmatch(name) or ".." in name:
            raise ValueError(f"`log` cannot use the name {name!r}: it is clsweep's own, or not a plain word.")
        if len(shape) > 1 or math.prod(shape) + sum(each.numel() for each in self.sums.values()) > MOST_SCALARS:
            raise ValueError(
                f"`log` takes numbers and vectors, {MOST_SCALARS} entries in all. {name} is {list(shape)}."
            )
        self.sums[name], self.counts[name] = torch.zeros(shape, dtype=torch.float64, device=self._workers.device), 0
