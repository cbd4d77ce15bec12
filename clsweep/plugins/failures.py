"""Errors and exits in a user's code: the lines that they passed through, and the command's own end."""

import inspect
import linecache
import os
import sys
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from types import FrameType
from typing import NoReturn

from clsweep.plugins.importer import PREFIX

_LINES_SHOWN = 4
_NO_TERMINAL = "the debugger has quit. A breakpoint needs a terminal, and `--in-process`"
#: The packages whose entry points have been loaded.
installed_packages: set[str] = set()
SECONDS_FOR_THREADS = 10.0


def user_code_lines(error: BaseException) -> list[str]:
    """Innermost last. Empty if the error met none."""
    return lines_among(traceback.walk_tb(error.__traceback__))


def lines_among(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    lines = []
    for frame, number in frames:
        package, file = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
        if package.startswith(PREFIX) or package in installed_packages:
            source = linecache.getline(file, number).strip()
            lines.append(f"{PurePath(file).name}, line {number}, in {frame.f_code.co_name}: {source}")
    return lines[-_LINES_SHOWN:]


def interrupt_if_quit(error: BaseException) -> None:
    """Someone who quits the debugger at a terminal means the command, and not only this run."""
    if isinstance(error, BdbQuit) and sys.stdin is not None and sys.stdin.isatty():
        raise KeyboardInterrupt from None


def describe_briefly(error: BaseException) -> str:
    what = _NO_TERMINAL if isinstance(error, BdbQuit) else f"{type(error).__name__}: {error}".splitlines()[0]
    return f"{what} ({lines[-1]})" if (lines := user_code_lines(error)) else what


def describe_in_full(error: BaseException) -> str:
    return "\n".join([f"{type(error).__name__}: {error}", *(f"  {line}" for line in user_code_lines(error))])


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """`os._exit` raises `SystemExit` instead, as `sys.exit` does. A process that the user's code forks still ends."""
    really_exit, process = os._exit, os.getpid()

    def exit_(status: int) -> NoReturn:
        if os.getpid() == process and lines_among(traceback.walk_stack(inspect.currentframe())):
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
