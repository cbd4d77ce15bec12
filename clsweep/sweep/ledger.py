"""Which orders the store has already met. It lists the store once, and after that asks about single runs."""

from collections.abc import Callable
from functools import cached_property

from clsweep.engine.events import Ended, Event, Paused
from clsweep.planning.requests import Request
from clsweep.store.index import read_results
from clsweep.store.results import Outcomes, Results


class Ledger:
    def __init__(self, results: Results, sweep: str = "", on_end: Callable[[str], None] = lambda _: None) -> None:
        """`sweep` is the key of the index that may hold the results. `on_end` hears of each run that ends."""
        self.results, self._sweep, self._on_end = results, sweep, on_end
        self._met: set[str] = set()
        #: Runs that are done or have failed, and runs that may have been paused.
        self._ended: set[str] = set()
        self._begun: set[str] = set()
        self._just_paused: set[str] = set()
        #: Those that an earlier command left with an error, and that this one tries again.
        self.failed_before: set[str] = set()

    def unmet(self, orders: list[Request]) -> list[Request]:
        self._meet({order.run.key for order in orders} - self._met)
        return [order for order in orders if not self._is_met(order)]

    def observe(self, event: Event) -> None:
        if isinstance(event, Ended):
            self._end(event.run_id)
        elif isinstance(event, Paused):
            self._just_paused.add(event.run_id)

    def left_by(self, orders: list[Request]) -> list[Request]:
        """What a job has left undone. Its events may have been lost, so the store has the last word."""
        left = []
        for order in orders:
            self._begun.add(key := order.run.key)
            if key in self._just_paused or self._is_met(order):
                self._just_paused.discard(key)
            elif self.results.is_done(key) or self.results.failure(key) is not None:
                self._end(key)
            else:
                left.append(order)
        return left

    def has_diverged(self, run_id: str) -> bool:
        return bool((self.results.failure(run_id) or {}).get("permanent"))

    def _end(self, run_id: str) -> None:
        self._ended.add(run_id)
        self._on_end(run_id)

    def _is_met(self, order: Request) -> bool:
        run, until = order.run, order.until
        return run.key in self._ended or (until < 1 and run.key in self._begun and self._has_reached(run.key, until))

    def _has_reached(self, run_id: str, until: float) -> bool:
        return self.results.progress(run_id, until) is not None

    @cached_property
    def _at_first(self) -> tuple[Outcomes, set[str]]:
        return self.results.outcomes(), self.results.started()

    def _meet(self, new: set[str]) -> None:
        """An earlier command's error is tried again, but a run that diverged would only diverge again."""
        outcomes, started = self._at_first
        self._met |= new
        done = set(read_results(self.results.store, self._sweep, outcomes.done_among(new)))  # less the damaged
        failed = new & outcomes.failed
        retried = {key for key in failed if not self.has_diverged(key)}
        self.failed_before |= retried
        self.results.clear_failures(retried)
        if leftover := done & started:  # a driver died between a result and its clean-up
            self.results.clear_checkpoints(leftover)
        self._ended |= done | (failed - retried)
        self._begun |= new & started
