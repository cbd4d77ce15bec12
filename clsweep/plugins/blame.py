"""Which lines of a user's own code an error passed through."""

import linecache
import traceback
from collections.abc import Iterable
from pathlib import PurePath
from types import FrameType

from clsweep.plugins.importer import PREFIX

_LINES_SHOWN = 4
#: The packages whose entry points have been loaded.
installed_packages: set[str] = set()


def own_lines(error: BaseException) -> list[str]:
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


def in_a_line(error: BaseException) -> str:
    what = f"{type(error).__name__}: {error}".splitlines()[0]
    return f"{what} ({lines[-1]})" if (lines := own_lines(error)) else what


def in_full(error: BaseException) -> str:
    return "\n".join([f"{type(error).__name__}: {error}", *(f"  {line}" for line in own_lines(error))])
