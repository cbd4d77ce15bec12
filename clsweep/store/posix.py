"""What a folder needs in order to be a store when several machines mount it."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def retry_if_stale(path: Path, access: Callable[[], T]) -> T:
    """NFS believes a failed lookup for up to a minute, so a miss counts only once the folder has been read afresh."""
    try:
        return access()
    except OSError as error:
        if not isinstance(error, FileNotFoundError) and error.errno != errno.ESTALE:
            raise
    _revalidate(path.parent)
    return access()


def _revalidate(folder: Path) -> None:
    def peek() -> None:  # the first entry is enough, so a miss costs no more in a large folder
        with os.scandir(folder) as entries:
            next(entries, None)

    with suppress(PermissionError):
        retry_if_stale(folder, peek)


def publish_if_absent(draft: Path, final: Path) -> None:
    """Give a whole file its name, unless a file has that name. Of several writers exactly one succeeds."""
    try:
        os.link(draft, final)
    except FileExistsError:
        pass
    except OSError:  # many FUSE and SMB mounts have no hard links, and each says so in its own way
        _publish_without_links(draft, final)


def _publish_without_links(draft: Path, final: Path) -> None:
    """A folder cannot be renamed onto one that holds a file, so the gate holds one writer's draft at a time.

    Every writer moves that draft on, whoever's it is. So none waits for another, and one that dies blocks nobody.
    """
    gate, wrapper = final.with_name(f".{final.name}.gate"), draft.with_name(f"{draft.name}.wrapper")
    wrapper.mkdir()
    wrapped = draft.rename(wrapper / draft.name)
    try:
        with suppress(OSError):  # some mounts do not rename onto an empty folder either
            gate.rmdir()
        try:
            wrapper.rename(gate)
        except OSError:
            if not (_is_there(gate) or _is_there(final)):
                raise
        with suppress(FileNotFoundError):
            for entered in retry_if_stale(gate, lambda: list(gate.iterdir())):
                if _is_there(final):
                    entered.unlink()
                else:
                    entered.rename(final)
    finally:
        wrapped.unlink(missing_ok=True)
        for folder in (wrapper, gate):
            with suppress(OSError):
                folder.rmdir()


def _is_there(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return bool(retry_if_stale(path, path.stat))
    return False
