"""A user's `os._exit` would end the command at once, and with whatever status it names."""

import inspect
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from clsweep.plugins import blame


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """It raises `SystemExit` instead, as `sys.exit` does. A process that the user's code forks still ends."""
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
