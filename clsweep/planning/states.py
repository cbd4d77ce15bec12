"""The state of each run: the one table that the sweep, `status`, Slurm's requeue and the report go by."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from clsweep.store.files import Record
from clsweep.store.results import Outcomes, Results, read_results

#: Only a command that trains tells `running`, and `elsewhere` for a run that another command has claimed.
RunState = Literal["done", "failed", "paused", "pending", "running", "elsewhere"]


class RunStates(dict[str, RunState]):
    """By run id. It lists the store once, and a sweep then keeps it up to date from its jobs' events."""

    def __init__(self, results: Results, sweep: str = "") -> None:
        """`sweep` is the key of the index that may hold the results."""
        self._store, self._sweep = results, sweep
        #: The records of those that the listing showed as done or failed. A run with a damaged one is pending.
        self.results: dict[str, Record] = {}
        self.failures: dict[str, Record] = {}

    @cached_property
    def listing(self) -> Outcomes:
        return self._store.outcomes()

    def add(self, run_ids: Iterable[str]) -> list[str]:
        """Gives those that were not in the table yet."""
        new = [key for key in dict.fromkeys(run_ids) if key not in self]
        if new:
            self.results |= read_results(self._store.store, self._sweep, self.listing.done_among(new))
            self.failures |= self._store.failures(self.listing.failed.intersection(new))
        for key in new:
            self[key] = "done" if key in self.results else "failed" if key in self.failures else "pending"
        return new

    def reread(self, run_id: str) -> None:
        """Events may be lost, and another command sends none, so the store has the last word."""
        if self._store.is_done(run_id):
            self[run_id] = "done"
        elif self._store.failure(run_id) is not None:
            self[run_id] = "failed"

    def has_ended(self, run_id: str) -> bool:
        return self[run_id] in ("done", "failed")

    def update_index(self) -> None:
        """Let later commands on a remote store read all these results in one request."""
        read_results(self._store.store, self._sweep, self.listing.done_among(self), update=True)
