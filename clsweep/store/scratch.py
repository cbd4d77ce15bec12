"""A temporary folder that only this user can enter."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST = 24  # Ray adds 74 characters, and a socket's path ends at 107


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Short enough for sockets."""
    parent = None if len(tempfile.gettempdir()) <= _LONGEST - 11 else "/tmp"
    with tempfile.TemporaryDirectory("", "cl", parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
