"""The call into a user's learner that this process is making, for another thread to watch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from clsweep.runs.run import Run

#: These come with every batch. The others, such as `end_task`, may well take hours.
_OF_ONE_BATCH = ("update", "step", "before_step", "rehearse", "after_update", "test")


@dataclass(frozen=True, eq=False)
class Call:
    run: Run
    purpose: str
    thread: int = field(default_factory=threading.get_ident)

    @property
    def is_of_one_batch(self) -> bool:
        return self.purpose in _OF_ONE_BATCH


current: Call | None = None


@contextmanager
def calling(run: Run, purpose: str) -> Iterator[None]:
    global current
    outer, current = current, Call(run, purpose)
    try:
        yield
    finally:
        current = outer
