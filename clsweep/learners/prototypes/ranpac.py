"""RanPAC (McDonnell et al., 2023): ridge regression on a wide random projection of frozen features.

N samples, D width, M projection size, C classes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn

from clsweep.data.images import send
from clsweep.learners.base import Setup, Task, TrainingData
from clsweep.learners.prototypes.closed_form import FirstTaskAdapted
from clsweep.learners.prototypes.ridge import (
    PENALTIES,
    PROJECTED_AT_ONCE,
    Sums,
    System,
    best_penalty,
    is_dual,
    solve_each,
    solve_from,
)
from clsweep.learners.prototypes.settings import HELD_OUT_EVERY, RanPACSettings
from clsweep.learners.prototypes.triangles import product
from clsweep.learners.twins import Twin

_DTYPES = {"fp64": torch.float64, "fp32": torch.float32}


@dataclass
class _Twins:
    """What runs that differ only in λ compute once. The first to need a thing computes it for all."""

    penalties: list[float]
    #: The samples in their sums.
    absorbed: int
    #: By λ, those that are still to be collected.
    solutions: dict[float, tuple[float, Tensor]] = field(default_factory=dict)
    #: The latest test batch's features, and their projection.
    projected: tuple[Tensor, Tensor] | None = None
    _error: Exception | None = None

    @contextmanager
    def changing_sums(self) -> Iterator[None]:
        """An error may leave them half changed, so it is every twin's."""
        if self._error is not None:
            raise self._error
        try:
            yield
        except Exception as error:
            self._error = error
            raise


class RanPAC(FirstTaskAdapted, Twin):
    settings: RanPACSettings
    training_only = (*FirstTaskAdapted.training_only, "fitted.", "held_out.", "absorbed", "solved")
    rebuildable = ("projection_DM", "fitted.", "weights_MC", "solved")

    def __init__(self, settings: RanPACSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.size, self.dtype = settings.projection_size or self.vit.width, _DTYPES[settings.algebra]
        self.projection_DM = nn.Buffer(torch.randn(self.vit.width, settings.projection_size))
        self.weights_MC = nn.Buffer(torch.zeros(self.size, setup.classes, dtype=self.dtype))
        self.penalty = nn.Buffer(torch.tensor(self._fixed_penalty or 0.0, dtype=torch.float64))
        self.fitted, self.held_out = self._new_sums(), self._new_sums()
        # The samples in the sums, and how many of them the weights know of.
        self.absorbed, self.solved = nn.Buffer(torch.tensor(0)), nn.Buffer(torch.tensor(0))
        self._twins: _Twins | None = None

    def project(self, features_ND: Tensor) -> Tensor:
        """The product is in fp32, as the features are. It is the sums that are sensitive to rounding."""
        if not self.settings.projection_size:
            return features_ND.to(self.dtype)
        return product(features_ND, self.projection_DM.T).relu_().to(self.dtype)

    def logits(self, encoded: Tensor) -> Tensor:
        self._solve()
        return (self._project_once(encoded) @ self.weights_MC).float()

    def absorb(self, features_ND: Tensor, targets_NC: Tensor) -> None:
        count = len(features_ND)
        if self._fixed_penalty:
            self.fitted.add(features_ND, targets_NC)
        elif self.settings.chooses_on_latest_task(self.setup.task_aware):
            self._absorb_choosing_penalty(features_ND, targets_NC)
        else:
            # The count runs on from task to task, so that tasks of a few images are held out from too.
            ranks_N = _shuffled_ranks(features_ND) if self.setup.task_aware else torch.arange(count)
            is_held_N = (int(self.absorbed) + 1 + ranks_N) % HELD_OUT_EVERY == 0
            for sums, belongs_N in ((self.fitted, ~is_held_N), (self.held_out, is_held_N)):
                places = send(belongs_N.nonzero()[:, 0], features_ND.device)
                sums.add(features_ND[places], targets_NC[places])
        self.absorbed.add_(count)
        # A step whose cost is measured must not leave its work to an evaluation.
        is_measured = self.setup.train.measure_cost and not self.setup.task_aware
        for sums in (self.fitted, self.held_out):
            if is_measured or len(sums.waiting_ND) > max(self.settings.most_for_dual, PROJECTED_AT_ONCE):
                sums.fold(self.project)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        self._solve()  # an evaluation follows, and the finished model must not need the sums

    def notes(self) -> dict[str, float | list[float]]:
        return {"lambda": float(self.penalty)}

    def lead(self, tasks: Sequence[Tensor], data: TrainingData) -> None:
        assert self._fixed_penalty
        if self.fitted.is_empty:
            self._absorb_again(tasks, data)
        self._twins = _Twins([self._fixed_penalty], int(self.absorbed))

    def follow(self, first: Self) -> None:
        assert self._fixed_penalty and first._twins
        self.projection_DM, self.fitted, self._twins = first.projection_DM, first.fitted, first._twins
        self._twins.penalties.append(self._fixed_penalty)

    @property
    def _fixed_penalty(self) -> float | None:
        return None if self.settings.lambda_ == "auto" else self.settings.lambda_

    def _project_once(self, features_BD: Tensor) -> Tensor:
        if (twins := self._twins) is None or not features_BD.is_cpu:  # a GPU would take longer to answer `equal`
            return self.project(features_BD)
        if twins.projected is None or not torch.equal(twins.projected[0], features_BD):
            twins.projected = features_BD.clone(), self.project(features_BD)
        return twins.projected[1]

    def _absorb_rows(self, rows: Tensor, data: TrainingData) -> None:
        if (twins := self._twins) is None:
            super()._absorb_rows(rows, data)
        elif twins.absorbed > self.absorbed:
            self.absorbed.add_(len(rows))
        else:
            with twins.changing_sums():
                super()._absorb_rows(rows, data)
            twins.absorbed, twins.solutions = int(self.absorbed), {}

    def _absorb_again(self, tasks: Sequence[Tensor], data: TrainingData) -> None:
        """Up to its position. Samples are folded where the run solved, so that the sums round as they did."""
        train, reached = self.setup.train, int(self.absorbed)
        self.absorbed.zero_()
        for task in filter(len, tasks):
            steps = [task] if self.setup.task_aware else task.split(train.batch_size)
            for rows in steps:
                if (before := int(self.absorbed)) == reached:
                    return
                self._absorb_rows(rows, data)
                has_solved = rows is steps[-1] or (before + len(rows)) // train.eval_every > before // train.eval_every
                if has_solved and not is_dual([self.fitted], self.settings.most_for_dual):
                    self.fitted.fold(self.project)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The counts stay on the CPU wherever the learner goes, so that reading them never waits for the device."""
        counts = self.absorbed, self.solved
        super()._apply(fn, recurse)
        self.absorbed, self.solved = counts
        return self

    def _new_sums(self) -> Sums:
        return Sums(self.size, self.dtype).to(self.weights_MC.device)

    def _absorb_choosing_penalty(self, features_ND: Tensor, targets_NC: Tensor) -> None:
        order, count = send(torch.randperm(len(features_ND)), features_ND.device), len(features_ND) // HELD_OUT_EVERY
        fitted, held_out = self._new_sums(), self._new_sums()
        for sums, places in ((fitted, order[count:]), (held_out, order[:count])):
            sums.add(features_ND[places], targets_NC[places])
        system = System.of([fitted], self.project, most_for_dual=self.size - 1)
        self.penalty.fill_(best_penalty(system, held_out, self.project))
        self.fitted.merge(fitted)
        self.fitted.merge(held_out)

    def _solve(self) -> None:
        if self.solved == self.absorbed:
            return
        parts, most = [each for each in (self.fitted, self.held_out) if not each.is_empty], self.settings.most_for_dual
        if self.held_out.is_empty:  # λ is known already, or the samples are too few to choose it
            chosen = self._fixed_penalty or float(self.penalty) or (PENALTIES[-1] if self.setup.task_aware else 0.0)
        else:
            chosen = best_penalty(System.of([self.fitted], self.project, most), self.held_out, self.project)
        penalty, weights_MC = self._twins_solution() or solve_from(System.of(parts, self.project, most), chosen)
        self.penalty.fill_(penalty)
        self.weights_MC.copy_(weights_MC)
        self.solved.copy_(self.absorbed)

    def _twins_solution(self) -> tuple[float, Tensor] | None:
        if (penalty := self._fixed_penalty) is None:
            return None
        twins = self._twins or _Twins([penalty], int(self.absorbed))
        if penalty not in twins.solutions:
            with twins.changing_sums():
                system = System.of([self.fitted], self.project, self.settings.most_for_dual)
                twins.solutions = solve_each(system, twins.penalties)
        return twins.solutions.pop(penalty, None)


def _shuffled_ranks(features_ND: Tensor) -> Tensor:
    """A random rank for each sample, on the CPU. Copies of an image share theirs, or they would reward a small λ."""
    groups_N, places_N = features_ND.cpu().unique(dim=0, return_inverse=True)[1], torch.arange(len(features_ND))
    first_N = places_N.scatter_reduce(0, groups_N, places_N, "amin", include_self=False)[groups_N]
    originals, original_N = first_N.unique(return_inverse=True)  # in the samples' order, which rounding cannot change
    return torch.randperm(len(originals))[original_N]
