"""The node's cache: files that are made from the store's once, and then shared by the node's workers.

NAME         the file
NAME.crc32   its checksum, taken as it was made

Several nodes may share the folder, and their locks may not bind one another. So a lock only saves work: each writer
has a draft of its own, and no process uses a file that it has not checked.
"""

import hashlib
import os
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from clsweep.errors import StoreError
from clsweep.store.files import DamagedFile, Store
from clsweep.store.posix import retry_if_stale

#: A draft that has not grown for this long was left by a process that died.
_SECONDS_TO_ABANDON = 600
#: The state in which this process has found each file sound. A worker checks a file once for all its jobs.
_checked: dict[Path, tuple[int, ...]] = {}
_LONGEST = 24  # Ray adds 74 characters, and a socket's path ends at 107


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "clsweep")
    return Path(os.environ.get("CLSWEEP_CACHE") or default).expanduser()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's file of this name. If it is missing or damaged, one process builds it while the others wait."""
    if "/" in name:  # names are made from manifests, which another may have written
        raise StoreError(f"{name} is no name for a file in the cache.")
    path = cache_folder() / name
    if _is_sound(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                held.enter_context(FileLock(path.with_name(f".{path.name}.lock"), fallback_to_soft=False))
            if not _is_sound(path):
                _make(path, build)
    except OSError as error:
        raise StoreError(f"Cannot write the cache in {cache_folder()}: {error}. CLSWEEP_CACHE moves it.") from None
    return path


def download_checked(store: Store, path: str, checksum: str, target: Path) -> None:
    if not store.exists(path):
        raise StoreError(f"{store}/{path} is missing. `clsweep prepare FILE` or `clsweep store copy --data` brings it.")
    for _attempt in range(2):  # damage in transit passes; damage at rest does not
        store.download(path, target)
        if sha256(target) == checksum:
            return
    raise DamagedFile.at(store, path, "does not match its checksum")


@contextmanager
def checked_file(store: Store, path: str, checksum: str) -> Iterator[Path]:
    """A large file of the store on this machine, and not in the cache. Raises `DamagedFile`."""
    if not store.exists(path):
        raise DamagedFile.at(store, path, "is missing")
    with tempfile.TemporaryDirectory() as scratch:
        file = store.local_path(path) if store.is_local else Path(scratch, "file")
        if not store.is_local:
            store.download(path, file)
        if sha256(file) != checksum:
            raise DamagedFile.at(store, path, "does not match its checksum")
        yield file


def _make(path: Path, build: Callable[[Path], None]) -> None:
    for left in path.parent.glob(".*.draft"):
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _SECONDS_TO_ABANDON:
                left.unlink()
    with _draft(path) as draft, _draft(path) as checksum_draft:
        build(draft)
        with draft.open("rb") as built:
            os.fsync(built.fileno())
        checksum_draft.write_bytes(_crc32(draft, path.name))
        checksum_draft.replace(_checksum_path(path))
        if not _is_sound(path):  # on NFS, replacing a file breaks the other nodes that have it mapped
            draft.replace(path)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _is_sound(path: Path) -> bool:
    with suppress(OSError):
        found = retry_if_stale(path, path.stat)
        state = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        if _checked.get(path) == state or _checksum_path(path).read_bytes() == _crc32(path, path.name):
            _checked[path] = state
            return True
    return False


def _checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc32")


def _crc32(path: Path, name: str) -> bytes:
    """The name counts too, so one sound file cannot stand in for another."""
    checksum = zlib.crc32(name.encode())
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that only this user can enter.

    Short enough for sockets.
    """
    parent = None if len(tempfile.gettempdir()) <= _LONGEST - 11 else "/tmp"
    with tempfile.TemporaryDirectory("", "cl", parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
