"""The runs that wait for a slot. They are cut into cohorts only as slots come free, so none stands idle for long."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import chain

from clsweep.planning.requests import Request
from clsweep.runs import Run

_LARGEST_AUTO_COHORT = 32
#: A cohort that is cut in two repeats its shared work, so one that is only this far over its share stays whole.
_LEEWAY = 1.25


@dataclass(frozen=True)
class Lot:
    """Runs that see the same batches, and go equally far."""

    runs: list[Run]
    until: float = 1.0

    @property
    def orders(self) -> list[Request]:
        return [Request(run, self.until) for run in self.runs]


class Backlog:
    def __init__(
        self,
        cost: Callable[[Run], float],
        cohort_size: int | None,
        stuck_among: Callable[[list[Run]], set[str]] = lambda _: set(),
    ) -> None:
        """`cohort_size` is the most runs in a cohort. If it is None, cohorts are also cut to keep every slot busy."""
        self._cost, self._cohort_size, self._stuck_among = cost, cohort_size, stuck_among
        #: Runs that have held up a job. They train alone, after all others.
        self._stuck: set[str] = set()
        self._waiting: dict[Hashable, Lot] = {}
        #: By run, for those that wait and those that are under way: the whole run's cost, and how far it is to go.
        self._open: dict[str, tuple[float, float]] = {}
        self._reached: dict[str, float] = {}
        self.waiting_runs = 0

    def __len__(self) -> int:
        """The cohorts that wait."""
        return sum(math.ceil(len(lot.runs) / self._largest) for lot in self._waiting.values())

    @property
    def most_cohorts(self) -> int:
        """How many slots those that wait could fill. An autoscaler starts machines for as many."""
        return len(self) if self._cohort_size else self.waiting_runs

    def __contains__(self, run_id: str) -> bool:
        """Whether a run waits or is under way."""
        return run_id in self._open

    def add(self, orders: Iterable[Request], alone: bool = False) -> None:
        """They start after those that already wait, the costliest cohort first."""
        new: dict[Hashable, Lot] = {}
        if orders := list(orders):
            self._stuck |= self._stuck_among([order.run for order in orders])
        for run, until in ((order.run, order.until) for order in orders):
            self._open[run.key] = max(self._cost(run), 1e-9), until
            kind = (run.key if alone or run.key in self._stuck else run.cohort_key, until)
            (self._waiting.get(kind) or new.setdefault(kind, Lot([], until))).runs.append(run)
            self.waiting_runs += 1
        self._waiting |= dict(sorted(new.items(), key=lambda each: -sum(self._left(run.key) for run in each[1].runs)))

    def cut(self, free: int, slots: int, is_all: bool) -> list[Lot]:
        """A cohort for each free slot. If no more runs are to come, none exceeds a slot's share of all that is left."""
        if not (free and self._waiting):
            return []
        share = sum(map(self._left, self._open)) / slots if is_all and self._cohort_size is None else math.inf
        lots: list[Lot] = []
        while self._waiting and len(lots) < free:
            sound = (each for each in self._waiting.items() if each[1].runs[0].key not in self._stuck)
            kind, lot = next(chain(sound, self._waiting.items()))
            size = self._size(lot, share)
            lots.append(Lot(lot.runs[:size], lot.until))
            del lot.runs[:size]
            if not lot.runs:
                del self._waiting[kind]
        self.waiting_runs -= sum(len(lot.runs) for lot in lots)
        return lots

    def progressed(self, run_ids: Iterable[str], fraction: float) -> None:
        self._reached |= {key: max(fraction, self._reached.get(key, 0)) for key in run_ids}

    def reached(self, run_id: str) -> float:
        return self._reached.get(run_id, 0)

    def ended(self, orders: Iterable[Request]) -> None:
        for order in orders:
            del self._open[order.run.key]

    @property
    def _largest(self) -> int:
        return self._cohort_size or _LARGEST_AUTO_COHORT

    def _left(self, run_id: str) -> float:
        cost, until = self._open[run_id]
        return cost * max(0.0, until - self._reached.get(run_id, 0))

    def _size(self, lot: Lot, share: float) -> int:
        size = self._cohort_size or math.ceil(len(lot.runs) / math.ceil(len(lot.runs) / self._largest))
        costs = [self._left(run.key) for run in lot.runs[:size]]
        if sum(costs) <= _LEEWAY * share:
            return len(costs)
        taken = 0.0
        for count, cost in enumerate(costs):
            if count and taken + cost / 2 > share:
                return count
            taken += cost
        return len(costs)
