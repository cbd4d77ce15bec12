"""The code that this user has loaded from their own files. Only that runs unasked for a stored run.

It lies in the user's state folder, not in the cache, which colleagues may share:

loaded/HASH.json   the modules of the code with one identity, and the names that it was loaded under
unread/HASH/       stored code that was refused, as plain files to read
"""

import os
from contextlib import suppress
from pathlib import Path

from clsweep.errors import ClsweepError
from clsweep.plugins.modules import Modules
from clsweep.settings import digest
from clsweep.store.files import Record, Store


def record_trusted(identity: str, name: str, modules: Modules) -> None:
    """Where nothing can be written nothing is remembered, and the code is then refused like a stranger's."""
    with suppress(OSError, ClsweepError):
        if (folder := _private_folder("loaded")) is None:
            return
        before = _read(identity) or {"names": []}
        names = [*(each for each in before["names"] if each != name), name]
        if (record := {"names": names, "modules": list(map(list, modules))}) != before:
            Store(folder).write(f"{digest(identity)}.json", record)


def find_trusted(identity: str, name: str) -> tuple[str, Modules] | None:
    """The user's own name and text for this code, which are what runs.

    Equal identities leave room for other comments, and for another folder, from which code may read or import.
    """
    if (record := _read(identity)) is None:
        return None
    modules = tuple((path, text) for path, text in record["modules"])
    return name if name in record["names"] else record["names"][-1], modules


def unpack_for_reading(modules: Modules) -> Path | None:
    """Gives the folder. None if it cannot be written."""
    with suppress(OSError, ValueError):
        if (unread := _private_folder("unread")) is not None:
            for path, text in modules:
                (target := unread / digest(modules) / path).parent.mkdir(parents=True, exist_ok=True)
                target.write_text(text, encoding="utf-8", errors="backslashreplace")
            return unread / digest(modules)
    return None


def _read(identity: str) -> Record | None:
    with suppress(OSError, ClsweepError):
        if (folder := _private_folder("loaded")) is not None:
            return Store(folder).read(f"{digest(identity)}.json")
    return None


def _private_folder(name: str) -> Path | None:
    """None if another user could have put something there."""
    state = Path(os.path.expanduser(os.environ.get("XDG_STATE_HOME") or "~/.local/state"))  # noqa: PTH111
    if not state.is_absolute():  # the working folder may be anyone's
        return None
    (folder := state / "clsweep" / name).mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o022 else None
