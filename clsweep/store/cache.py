"""The node's cache: each file of the store is fetched and checked once, then shared by the node's workers."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from clsweep.errors import StoreError
from clsweep.store.files import Store


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "clsweep")
    return Path(os.environ.get("CLSWEEP_CACHE") or default).expanduser()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's file of this name. If it is missing, one process builds it while the others wait."""
    path = cache_folder() / name
    if path.exists():
        return path
    draft = path.with_name(f".{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{draft}.lock"):
            if not path.exists():
                try:
                    build(draft)
                    with draft.open("rb") as built:
                        os.fsync(built.fileno())
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)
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
    folder = path.rpartition("/")[0]
    raise StoreError(f"{store}/{path} does not match its checksum. Delete {store}/{folder} to prepare it again.")
