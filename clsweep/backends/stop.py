"""A request that a sweep checkpoint and stop. A budget, a time limit and a pre-emption all come down to one."""

import math
import time
from enum import StrEnum

from clsweep.engine.events import Noted

_SECONDS_FOR_CHECKPOINTS = 300
_LEAST_GRACE, _MOST_GRACE = 10, 240


class Reason(StrEnum):
    budget = "the hours of --max-hours are spent"
    time_limit = "the time limit is near"
    signal = "Slurm is taking the nodes back"
    fault = "a part of Ray has ended"


class Stop:
    def __init__(self, budget_seconds: float = math.inf) -> None:
        self.reason, self._due_at = Reason.budget, time.monotonic() + budget_seconds
        self._overdue_at = self._due_at + _SECONDS_FOR_CHECKPOINTS
        #: How long one call into a user's learner may hold up the stop.
        self.grace_seconds = min(_MOST_GRACE, max(_LEAST_GRACE, budget_seconds / 20))

    def request(self, reason: Reason, seconds_for_checkpoints: float) -> None:
        """From any thread, or a signal handler. The first reason stands, and the shortest wait."""
        now = time.monotonic()
        self._overdue_at = min(self._overdue_at, now + seconds_for_checkpoints)
        if now < self._due_at:
            self.reason, self._due_at = reason, now

    @property
    def note(self) -> Noted:
        return Noted("stop", f"Stopping after a checkpoint, as {self.reason}.")

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def is_overdue(self) -> bool:
        """Whether jobs that have not yet saved are to be given up. They go on from their checkpoints before."""
        return time.monotonic() >= self._overdue_at
