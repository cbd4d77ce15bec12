"""Which local files a user's code opens, and which folders it lists."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clsweep.store.cache import cache_folder

_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})

_records: list[set[str]] = []


@contextmanager
def recording_opened() -> Iterator[set[str]]:
    """The paths are as the code gave them. What a compiled library opens by itself is not seen."""
    _install_hook()
    _records.append(paths := set[str]())
    try:
        yield paths
    finally:
        _records.pop()
        libraries = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
        system = tuple(f"{folder}/" for folder in (*libraries, cache_folder(), "/proc", "/sys", "/dev", "/etc"))
        paths -= {path for path in paths if f"{path}/".startswith(system)}


@functools.cache
def _install_hook() -> None:
    """Python has no way to remove one."""
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not (_records and event in _EVENTS and isinstance(arguments[0], str | bytes | os.PathLike)):
        return
    is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    is_an_import = str(sys._getframe(1).f_globals.get("__name__")).startswith("importlib.")
    if not (is_written or is_an_import):
        _records[-1].add(os.fsdecode(arguments[0]))
