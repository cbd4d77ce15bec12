"""Where MLflow's data lies: on a server, or in SQLite on a disk of this machine, as its locks hold only there."""

import fcntl
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import psutil

from clsweep.errors import ClsweepError, InputError, StoreError, first_line
from clsweep.settings import digest
from clsweep.slurm.environment import own_job
from clsweep.store.cache import cache_folder, cached
from clsweep.store.files import Store
from clsweep.store.redaction import scrub

if TYPE_CHECKING:
    from mlflow import MlflowClient

_NETWORK_FILE_SYSTEMS = (
    *("nfs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs", "cifs", "smb", "afs", "gfs2", "ocfs2", "pvfs2"),
    *("dvs", "fuse."),
)


def tracking_uri(given: str | None) -> str | None:
    """What `--mlflow` stands for."""
    if not given or "://" in given or given == "databricks":
        return given or None
    if re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d+(/.*)?", given):
        return f"http://{given}"
    raise InputError("--mlflow takes an MLflow server's address, such as http://HOST:PORT.")


def connect(store: Store, uri: str | None) -> "MlflowClient":
    if uri := tracking_uri(uri):
        return _client(uri)
    return _open(database_in(local_folder(store)))


def explain(error: Exception, uri: str | None) -> str:
    text = str(error) or type(error).__name__
    return (scrub(text, uri) if uri else text).splitlines()[0][:400]


def database_in(folder: Path) -> Path:
    """It is made or upgraded under another name, as one that is left half-way cannot be opened."""
    database, draft = folder / "mlflow.db", folder / f".{uuid.uuid4().hex}.db"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with write_lock(folder):
            if not database.exists():
                _create(draft)
                draft.replace(database)
            elif not _is_readable(database):
                _upgrade(database, draft)
    finally:
        draft.unlink(missing_ok=True)
    return database


def database_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database), safe='/ ')}"


@contextmanager
def write_lock(folder: Path | None) -> Iterator[None]:
    """Lets one process at a time look a run up in a local database and make it. A server has no such lock."""
    if folder is None:
        yield
        return
    with (folder / "mlflow.db.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def local_folder(store: Store) -> Path:
    """For MLflow's database, which no other machine opens."""
    if store.is_local and not is_shared(store.local_path()):
        return store.local_path("mlflow")
    return (_private_folder() if is_shared(cache_folder()) else cache_folder()) / "mlflow" / digest(str(store))


def is_shared(folder: Path) -> bool:
    """In a Slurm job any folder may be: a disk that looks local there can be one that the node exports."""
    if own_job():
        return True
    above = [each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)]
    # Of several on one point, as under an automounter, the last covers the others.
    nearest = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS)


def _private_folder() -> Path:
    parent = Path(tempfile.gettempdir())
    folder = (Path("/tmp") if is_shared(parent) else parent) / f"clsweep-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise StoreError(f"{folder} is not a folder of yours. Set CLSWEEP_CACHE to one on this machine's own disk.")
    return folder


def _client(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return MlflowClient(uri)


def _open(database: Path) -> "MlflowClient":
    database.touch()
    # MLflow keeps its connections by URI, so a file that takes another's place needs a URI of its own.
    return _client(f"{database_uri(database)}?timeout=20.{database.stat().st_ino}")


def _create(database: Path) -> None:
    """MLflow takes a second to make an empty one, so the cache keeps a copy."""

    def make(copy: Path) -> None:
        _open(database)
        shutil.copyfile(database, copy)

    with suppress(StoreError):
        empty = cached(f"empty-mlflow-{version('mlflow')}.db", make)
        if not database.exists():
            shutil.copyfile(empty, database)
            return
    _open(database)


def _is_readable(database: Path) -> bool:
    try:
        _open(database)
    except Exception:  # MLflow's, Alembic's or SQLAlchemy's
        return False
    return True


def _upgrade(database: Path, draft: Path) -> None:
    shutil.copyfile(database, draft)
    command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", database_uri(draft)]
    subprocess.run(command, capture_output=True, check=False)
    try:
        _open(draft)
    except Exception as error:
        raise ClsweepError(
            f"{database} is damaged, or from a newer MLflow. Upgrade MLflow, or move the file away: it is then rebuilt"
            f" from the store, without your notes. MLflow says: {first_line(error)}."
        ) from None
    shutil.copyfile(database, database.with_name("mlflow.db.before-upgrade"))
    draft.replace(database)
