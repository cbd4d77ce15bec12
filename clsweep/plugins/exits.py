"""The command ends when it is done, and with its own status, whatever a user's code does."""

import inspect
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from clsweep.plugins import blame

SECONDS_FOR_THREADS = 10.0


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """`os._exit` raises `SystemExit` instead, as `sys.exit` does. A process that the user's code forks still ends."""
    really_exit, process = os._exit, os.getpid()

    def exit_(status: int) -> NoReturn:
        if os.getpid() == process and blame.lines_among(traceback.walk_stack(inspect.currentframe())):
            raise SystemExit(f"os._exit({status})")
        really_exit(status)

    os._exit = exit_
    try:
        yield
    finally:
        os._exit = really_exit


def leave_threads_behind(status: int) -> None:
    """Python would wait for ever for a thread that a learner has started. Call it as the command ends."""

    def leave() -> None:
        if any(not each.daemon and each is not threading.main_thread() for each in threading.enumerate()):
            os._exit(status)

    timer = threading.Timer(SECONDS_FOR_THREADS, leave)
    timer.daemon = True
    timer.start()
