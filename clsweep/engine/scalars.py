"""The loss, and what a learner logs. The sums stay on the device until an evaluation, so that no update waits."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from clsweep.engine.workers import Workers
from clsweep.history import METRICS, LossPoint
from clsweep.store.files import Record

MOST_SCALARS = 256
POINTS_IN_A_PHASE = 25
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


class LossCurve:
    """The running sums at a few steps since the last evaluation. Their differences are the points' means."""

    def __init__(self, workers: Workers, marks: list[Record] | None = None) -> None:
        self._workers = workers
        self._marks: list[dict[str, Any]] = marks or []

    @staticmethod
    def is_due(step: int, steps: int) -> bool:
        """After this step of a phase, counted from 0. It is due after the last."""
        return (step + 1) * POINTS_IN_A_PHASE // steps > step * POINTS_IN_A_PHASE // steps

    def mark(self, task: int, phase: str, epoch: float, loss_sum: Tensor, updates: int, scalars: Scalars) -> None:
        numbers = {name: scalars.sums[name] for name in sorted(scalars.sums) if scalars.sums[name].ndim == 0}
        sums = self._workers.sum(torch.stack([loss_sum, *numbers.values()]))
        counts = [["loss", updates], *([name, scalars.counts[name]] for name in numbers)]
        self._marks.append({"place": [task, phase, epoch], "counts": counts, "sums": sums})

    def to_record(self) -> list[Record]:
        for mark in self._marks:
            if isinstance(mark["sums"], Tensor):
                mark["sums"] = mark["sums"].tolist()
        return self._marks

    def take_points(self) -> list[LossPoint]:
        """As the sums are about to start afresh."""
        points, before = [], dict[str, tuple[int, float]]()
        for mark in self.to_record():
            now = {name: (count, total) for (name, count), total in zip(mark["counts"], mark["sums"], strict=True)}
            means = {}
            for name, (count, total) in now.items():
                earlier_count, earlier_total = before.get(name, (0, 0.0))
                if count > earlier_count and math.isfinite(total):
                    means[name] = _rounded((total - earlier_total) / ((count - earlier_count) * self._workers.count))
            if "loss" in means:
                (task, phase, epoch), updates = mark["place"], now["loss"][0] - before.get("loss", (0, 0.0))[0]
                points.append(LossPoint(task, phase, _rounded(epoch), updates, means.pop("loss"), means))
            before = now
        self._marks = []
        return points


def _rounded(value: float) -> float:
    """To the digits of fp32, which keeps a history short."""
    return float(f"{value:.7g}")
