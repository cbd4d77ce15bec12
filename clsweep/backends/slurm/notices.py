"""The ways in which a Slurm job learns that its end is near: the time that it has left, and signals."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from clsweep.backends.stop import Reason, Stop
from clsweep.slurm.controller import SlurmError, job_state

#: Slurm's own warning, and the one that users customarily ask for with `sbatch --signal`.
NOTICES = (signal.SIGTERM, signal.SIGUSR1)
#: SIGKILL follows SIGTERM by 30 seconds, unless the site has changed `KillWait`. The other half is for ending Ray.
SECONDS_AFTER_A_SIGNAL = 15
#: The limit can be changed while a job runs.
_SECONDS_BETWEEN_LOOKS = 60
_MARGIN_SHARE, _SHORTEST_MARGIN, _LONGEST_MARGIN = 0.1, 30, 300


@contextmanager
def heeding_slurm(job: str, stop: Stop) -> Iterator[None]:
    with ExitStack() as stack:
        for number in NOTICES if threading.current_thread() is threading.main_thread() else ():
            before = signal.signal(number, lambda *_: stop.request(Reason.signal, SECONDS_AFTER_A_SIGNAL))
            stack.callback(signal.signal, number, before)
        closed = threading.Event()
        stack.callback(closed.set)
        threading.Thread(target=_watch_the_limit, args=(job, stop, closed), name="time-limit", daemon=True).start()
        yield


@contextmanager
def deaf_children() -> Iterator[None]:
    """Processes that start meanwhile, and theirs, never get a notice.

    Slurm may signal every process of a job, and Ray's would end at once, with no checkpoint written.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, NOTICES)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _watch_the_limit(job: str, stop: Stop, closed: threading.Event) -> None:
    """Not by `sbatch --signal`, which may come a minute early, and which a user's own script would lack."""
    stop_at, margin = float("inf"), 0.0
    while True:
        with suppress(SlurmError):  # the controller is busy, and its last answer stands
            state = job_state(job)
            if state is None or state.seconds_left is None or state.seconds_allowed is None:
                stop_at = float("inf")
            else:
                margin = min(max(_MARGIN_SHARE * state.seconds_allowed, _SHORTEST_MARGIN), _LONGEST_MARGIN)
                stop_at = time.monotonic() + state.seconds_left - margin
        pause = stop_at - time.monotonic()
        if closed.wait(max(0, min(pause, _SECONDS_BETWEEN_LOOKS))):
            return
        if pause <= _SECONDS_BETWEEN_LOOKS:
            stop.request(Reason.time_limit, margin / 2)
            return
