"""Jobs one after another in this process, with no Ray: for notebooks, debuggers and small experiments."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from clsweep.backends import JobSource
from clsweep.backends.job import Job
from clsweep.backends.stop import Stop
from clsweep.engine import calls
from clsweep.engine.cohort import NOT_A_MEMBERS_FAULT
from clsweep.engine.provenance import best_precision, working_gpu
from clsweep.errors import StoreError
from clsweep.planning.capacity import Capacity, Nodes
from clsweep.plugins import failures
from clsweep.plugins.failures import exits_as_errors
from clsweep.slurm.environment import granted_gpus
from clsweep.train_settings import Precision

_SECONDS_IDLE = 0.5


@dataclass(frozen=True)
class LocalBackend:
    stop: Stop

    def nodes(self) -> list[Nodes]:
        return [Nodes.here(min(1, granted_gpus(torch.cuda.device_count())))]

    def precision(self, capacity: Capacity) -> Precision:
        return best_precision(working_gpu() if capacity.gpus else torch.device("cpu"))

    def run(self, sweep: JobSource) -> None:
        while sweep.has_work():
            jobs = sweep.next_jobs()
            for job in jobs:
                sweep.on_job_end(job, self._perform(job, sweep))
            if not jobs:  # another command has the rest
                time.sleep(_SECONDS_IDLE)

    def _perform(self, job: Job, sweep: JobSource) -> str | None:
        threads = torch.get_num_threads()
        try:
            with _interruptible() as interrupt, exits_as_errors():
                job.perform(job.connect(), sweep.on_event, self.stop.is_due, interrupt)
        except _Stuck:
            return "a run was stuck"
        except (*NOT_A_MEMBERS_FAULT, OSError) as error:  # as on Ray, the sweep tries again
            return str(error) if isinstance(error, StoreError) else failures.describe_briefly(error)
        finally:
            torch.set_num_threads(threads)
        return None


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
