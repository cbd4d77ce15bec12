"""Requests that wait for a slot. They are cut into cohorts only as slots come free, so none stands idle for long."""

import math
from collections.abc import Callable, Hashable, Iterable
from itertools import chain

from clsweep.planning.requests import Request
from clsweep.runs.run import Run

LARGEST_AUTO_COHORT = 32
#: A cohort that is cut in two repeats its shared work, so one that is only this far over its share stays whole.
_LEEWAY = 1.25


class RequestQueue:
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
        #: Each list's runs see the same batches, and go equally far.
        self._waiting: dict[Hashable, list[Request]] = {}
        #: By run: the cost of a whole one, and the share of its stream that it has been seen to reach.
        self._costs: dict[str, float] = {}
        self.reached: dict[str, float] = {}
        #: Running totals of what waits, so that a long queue costs a job no more than a short one.
        self._cohorts, self._waiting_cost = 0, 0.0

    def __len__(self) -> int:
        """The cohorts that wait."""
        return self._cohorts

    def add(self, requests: list[Request], alone: bool = False) -> None:
        """They start after those that already wait, the costliest cohort first."""
        new: dict[Hashable, list[Request]] = {}
        if requests:
            self._stuck |= self._stuck_among([request.run for request in requests])
        for request in requests:
            run = request.run
            self._costs[run.key] = max(self._cost(run), 1e-9)
            kind = (run.key if alone or run.key in self._stuck else run.cohort_key, request.until)
            alike = self._waiting.get(kind) or new.setdefault(kind, [])
            self._cohorts += len(alike) % self._largest == 0
            self._waiting_cost += self._cost_left(request)
            alike.append(request)
        self._waiting |= dict(sorted(new.items(), key=lambda each: -sum(map(self._cost_left, each[1]))))

    def cut(self, free: int, slots: int, running: Iterable[Request] | None) -> list[list[Request]]:
        """A cohort for each free slot.

        `running` is given if no more requests are to come. No cohort then exceeds a slot's share of all that is left.
        """
        if not (free and self._waiting):
            return []
        share = math.inf
        if running is not None and self._cohort_size is None:
            share = (sum(map(self._cost_left, running)) + self._waiting_cost) / slots
        cohorts: list[list[Request]] = []
        while self._waiting and len(cohorts) < free:
            sound = (each for each in self._waiting.items() if each[1][0].run.key not in self._stuck)
            kind, alike = next(chain(sound, self._waiting.items()))
            self._cohorts -= math.ceil(len(alike) / self._largest)
            cohorts.append(alike[: self._size(alike, share)])
            del alike[: len(cohorts[-1])]
            if self._cohort_size is None:
                cohorts[-1] += _take_twins(cohorts[-1], alike)
            self._cohorts += math.ceil(len(alike) / self._largest)
            self._waiting_cost -= sum(map(self._cost_left, cohorts[-1]))
            if not alike:
                del self._waiting[kind]
        return cohorts

    def progressed(self, run_ids: Iterable[str], fraction: float) -> None:
        """For runs that do not wait."""
        self.reached |= {key: max(fraction, self.reached.get(key, 0)) for key in run_ids}

    @property
    def _largest(self) -> int:
        return self._cohort_size or LARGEST_AUTO_COHORT

    def _cost_left(self, request: Request) -> float:
        return self._costs[request.run.key] * max(0.0, request.until - self.reached.get(request.run.key, 0))

    def _size(self, alike: list[Request], share: float) -> int:
        size = self._cohort_size or math.ceil(len(alike) / math.ceil(len(alike) / self._largest))
        costs = list(map(self._cost_left, alike[:size]))
        if sum(costs) <= _LEEWAY * share:
            return len(costs)
        taken = 0.0
        for count, cost in enumerate(costs):
            if count and taken + cost / 2 > share:
                return count
            taken += cost
        return len(costs)


def _take_twins(cohort: list[Request], waiting: list[Request]) -> list[Request]:
    """Those that cost the cohort little. On another slot they would repeat most of its work, and end no sooner."""
    keys = {each.run.twin_key for each in cohort if each.run.cheap_keys} - {None}
    if not keys:
        return []
    twins = [each for each in waiting if each.run.twin_key in keys]
    waiting[:] = [each for each in waiting if each.run.twin_key not in keys]
    return twins
