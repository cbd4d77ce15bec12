"""Jobs one after another in this process, with no Ray: for notebooks, debuggers and small experiments."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from clsweep.engine import calls
from clsweep.engine.cohort import NOT_A_MEMBERS_FAULT
from clsweep.engine.events import Event
from clsweep.engine.provenance import best_precision, working_gpu
from clsweep.errors import StoreError
from clsweep.planning.capacity import Capacity, Nodes
from clsweep.plugins import blame
from clsweep.plugins.exits import exits_as_errors
from clsweep.slurm.grant import granted_gpus
from clsweep.sweep.backend import JobEnded
from clsweep.sweep.job import Job, Notice
from clsweep.train_settings import Precision

_SECONDS_IDLE = 0.5


class InProcess:
    one_job_at_a_time = True

    def __init__(self, stopping: Notice) -> None:
        self._stopping = stopping
        self._job: Job | None = None

    def nodes(self) -> list[Nodes]:
        return [Nodes.here(min(1, granted_gpus(torch.cuda.device_count())))]

    def precision(self, capacity: Capacity) -> Precision:
        return best_precision(working_gpu() if capacity.gpus else torch.device("cpu"))

    def free_slots(self, capacity: Capacity, wanted: int) -> int:
        return 1

    def start(self, job: Job) -> None:
        self._job = job

    def wait(self, observe: Callable[[Event], None]) -> list[JobEnded]:
        job, self._job, threads = self._job, None, torch.get_num_threads()
        if job is None:  # another command has the rest
            time.sleep(_SECONDS_IDLE)
            return []
        try:
            with _interruptible() as interrupt, exits_as_errors():
                job.perform(observe, stopping=self._stopping, give_up=interrupt)
        except _Stuck:
            return [] if self._stopping() else [JobEnded(job, "a run was stuck")]
        except (*NOT_A_MEMBERS_FAULT, OSError) as error:  # as on Ray, the dispatcher tries again
            return [JobEnded(job, str(error) if isinstance(error, StoreError) else blame.in_a_line(error))]
        finally:
            torch.set_num_threads(threads)
        return [] if self._stopping() else [JobEnded(job)]  # what it has left undone is no crash

    def wind_down(self, observe: Callable[[Event], None], is_overdue: Callable[[], bool]) -> None:
        """No job runs between calls."""


class _Stuck(BaseException):
    """No `Exception`, which the learner might catch."""


@contextmanager
def _interruptible() -> Iterator[Callable[[], None]]:
    """Gives another thread the means to end a call into a user's learner. Only the main thread takes signals."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return

    def end_the_call(*_: object) -> None:
        if calls.current is not None:
            raise _Stuck

    thread, before = threading.get_ident(), signal.signal(signal.SIGUSR2, end_the_call)
    try:
        yield lambda: signal.pthread_kill(thread, signal.SIGUSR2)
    finally:
        signal.signal(signal.SIGUSR2, before)
