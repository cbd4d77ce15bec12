"""Atomic, versioned files on any fsspec URL."""

import hashlib
import json
import logging
import os
import shlex
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from clsweep.errors import ClsweepError, InputError, StoreError
from clsweep.store import filesystems, records
from clsweep.store.layout import SET_ASIDE
from clsweep.store.posix import publish_if_absent, retry_if_stale
from clsweep.store.records import Record as Record
from clsweep.store.redaction import redact, scrub

DEFAULT_URL = "clsweep-store"
T = TypeVar("T")

# An object appears whole or not at all there, and a rename would be a copy.
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "memory"}
_EXTRAS = {"gs": "gcs", "gcs": "gcs", "abfs": "azure", "az": "azure"}
_READS_AT_ONCE = filesystems.CONNECTIONS // 2
_CREATE_ATTEMPTS = 4


class DamagedFile(StoreError):
    """A file of the store is not what was written, or is missing although another names it."""

    def __init__(self, place: str, fault: str, store: str) -> None:
        super().__init__(place, fault, store)
        self.place, self.fault, self._store = place, fault, store

    @classmethod
    def at(cls, store: "Store", path: str, fault: str = "is damaged") -> "DamagedFile":
        return cls(store.where(path), fault, str(store))

    def __str__(self) -> str:
        return f"{self.place} {self.fault}. {remedy(self._store)}"


def remedy(store: object) -> str:
    repair = shlex.join(["clsweep", "store", "repair", "--store", str(store)])
    return f"`{repair}` sets aside what is damaged, and `clsweep run` then makes it again."


class Store:
    """Paths are relative to the store's root. Pickling carries the address, never a connection."""

    def __init__(self, url: str | os.PathLike[str] = DEFAULT_URL, options: Mapping[str, Any] | None = None) -> None:
        url = os.fspath(url).removeprefix("file://")
        self.is_local = "://" not in url
        self._url = str(Path(url).expanduser().resolve()) if self.is_local else url.rstrip("/")
        self._options = dict(options or {})
        self._redirects: dict[str, str] = {}
        if self.is_local and any(path.is_file() for path in (Path(self._url), *Path(self._url).parents)):
            raise InputError(f"The store must be a folder, but {self} is a file or lies below one.")

    def __str__(self) -> str:
        return redact(self._url)

    def __reduce__(self) -> tuple[type["Store"], tuple[str, dict[str, Any]], dict[str, Any]]:
        return Store, (self._url, self._options), {"_redirects": self._redirects}

    def redirected(self, folders: Iterable[str], below: str) -> "Store":
        """The same store, except that these top folders lie below another."""
        view = Store(self._url, self._options)
        view._redirects = dict.fromkeys(folders, below)
        return view

    def where(self, path: str) -> str:
        """A file's place, for a message."""
        return f"{self}/{self._routed(path)}"

    def local_path(self, path: str = "") -> Path:
        """Where a file of a local store lies."""
        return Path(self._url, self._routed(path))

    def read_bytes(self, path: str) -> bytes | None:
        with self._wrapping_errors("read", path), suppress(FileNotFoundError):
            return bytes(self._at(path, self._fs.cat_file))
        return None

    def write_bytes(self, path: str, content: bytes) -> None:
        with self._wrapping_errors("write", path), self._atomically(path) as target:
            self._fs.pipe_file(target, content)

    def upload(self, source: Path, path: str) -> None:
        with self._wrapping_errors("write", path), self._atomically(path) as target:
            self._fs.put_file(str(source), target)

    def download(self, path: str, target: Path) -> None:
        with self._wrapping_errors("read", path), self._at(path, self._fs.open) as remote, target.open("wb") as local:
            shutil.copyfileobj(remote, local, 1 << 24)

    def read(self, path: str) -> Record | None:
        """A damaged record counts as absent, with a warning, so that whoever needs it makes it again."""
        return self._decode_or_warn(path, self.read_bytes(path))

    def read_valid(self, paths: Iterable[str]) -> dict[str, Record]:
        """By path, the records that `read` would find. They are read concurrently where the file system can."""
        found = ((path, self._decode_or_warn(path, content)) for path, content in self._contents(list(paths)))
        return {path: record for path, record in found if record is not None}

    def read_many(self, paths: Iterable[str]) -> list[Record]:
        """Records of which none can be spared: one that is missing or damaged is an error."""
        return [self.decode(path, content) for path, content in self._contents(list(paths))]

    def warn_damaged(self, path: str, fault: str = "is damaged") -> None:
        """Tell the user, once, that the work goes on without this file."""
        advice = "`clsweep store verify` says what that costs"
        _warn_once(f"Warning: {self.where(path)} {fault}, and is passed over. {advice}.")

    def write(self, path: str, record: Mapping[str, Any]) -> None:
        self.write_bytes(path, records.encode(path, record))

    def create(self, path: str, record: Mapping[str, Any]) -> Record:
        """Write a record unless a sound one exists, and return the one that stands: of two drivers, the first wins."""
        with self._wrapping_errors("write", path):
            if self.is_local:
                with self._atomically(path, publish_if_absent) as target:
                    self._fs.pipe_file(target, records.encode(path, record))
            else:
                self._create_remotely(path, records.encode(path, record))
        if (standing := self.read(path)) is None:
            self.write(path, record)
            [standing] = self.read_many([path])
        return standing

    def exists(self, path: str) -> bool:
        with self._wrapping_errors("read", path), suppress(FileNotFoundError, NotADirectoryError):
            return bool(self._at(path, os.stat if self.is_local else self._fs.info))
        return False

    def names(self, folder: str) -> list[str]:
        """The sorted names in a folder, less files that are still being written."""
        with self._wrapping_errors("list", folder), suppress(FileNotFoundError):
            entries = self._at(folder, os.listdir if self.is_local else partial(self._fs.ls, detail=False))
            names = (entry.rstrip("/").rpartition("/")[2] for entry in entries)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def versions(self, folder: str) -> dict[str, str]:
        """Like `names`, each with a token that changes when a remote file is written again."""
        if self.is_local:
            return dict.fromkeys(self.names(folder), "")
        with self._wrapping_errors("list", folder), suppress(FileNotFoundError):
            entries = {
                entry["name"].rpartition("/")[2]: entry for entry in self._fs.ls(self._full(folder), detail=True)
            }
            return {name: _version(entry) for name, entry in entries.items() if not name.startswith(".")}
        return {}

    def sizes(self, folder: str) -> dict[str, int]:
        """The bytes of every file below a folder, by its path."""
        with self._wrapping_errors("list", folder):
            if self.is_local:
                return self._local_sizes(folder) if self.exists(folder) else {}
            found = self._fs.find(root := self._full(folder), detail=True)
            return {folder + name[len(root) :]: entry["size"] for name, entry in found.items() if name[-1] != "/"}

    def modified(self, path: str) -> float:
        """In seconds since 1970. A file that has just gone counts as new."""
        with self._wrapping_errors("read", path), suppress(FileNotFoundError):
            return float(self._fs.modified(self._full(path)).timestamp())
        return time.time()

    def remove(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        with self._wrapping_errors("remove", path), suppress(FileNotFoundError):
            if self.is_local:
                self._at(path, _remove_locally)
            else:
                self._fs.rm(self._full(path), recursive=True)

    def set_aside(self, path: str) -> None:
        """Move a file, if it is there, to where nothing reads it."""
        target = f"{SET_ASIDE}/{self._routed(path)}"
        with self._wrapping_errors("move", path), suppress(FileNotFoundError):
            self._make_parent(target)
            if self.is_local:
                self.local_path(path).replace(self.local_path(target))
            else:
                self._fs.cp_file(self._full(path), self._full(target))
                self._fs.rm_file(self._full(path))

    @cached_property
    def _connection(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.is_local:
            return LocalFileSystem(), self._url
        try:
            return filesystems.open_filesystem(self._url, self._options)
        except (ValueError, ImportError, TypeError) as error:
            extra = _EXTRAS.get(self._url.partition("://")[0]) if isinstance(error, ImportError) else None
            advice = f' In clsweep\'s folder, `pip install ".[{extra}]"` adds it.' if extra else ""
            raise InputError(f"Cannot open the store {self}: {self._without_secrets(error)}{advice}") from None

    @property
    def _fs(self) -> fsspec.AbstractFileSystem:
        return self._connection[0]

    @property
    def _is_object_store(self) -> bool:
        return self._url.partition("://")[0] in _OBJECT_STORES

    def _full(self, path: str) -> str:
        if ".." in path.split("/"):  # paths are made from records, which another may have written
            raise DamagedFile.at(self, path, "is named by a record, but is no file of the store")
        return f"{self._connection[1]}/{self._routed(path)}"

    def _routed(self, path: str) -> str:
        below = self._redirects.get(path.partition("/")[0])
        return f"{below}/{path}" if below else path

    def _at(self, path: str, access: Callable[[str], T]) -> T:
        full = self._full(path)
        return retry_if_stale(Path(full), partial(access, full)) if self.is_local else access(full)

    def _contents(self, paths: list[str]) -> Iterator[tuple[str, bytes | None]]:
        if self.is_local or not paths:
            yield from ((path, self.read_bytes(path)) for path in paths)
            return
        with self._wrapping_errors("read", paths[0]):
            whole: Any = [None] * len(paths)
            at_once = {"batch_size": _READS_AT_ONCE} if self._fs.async_impl else {}
            contents = self._fs.cat_ranges([self._full(path) for path in paths], whole, whole, **at_once)
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, Exception) and not isinstance(content, FileNotFoundError):
                with self._wrapping_errors("read", path):
                    raise content
            yield path, None if isinstance(content, Exception) else content

    def _local_sizes(self, folder: str) -> dict[str, int]:
        """A living sweep removes files and folders while they are listed."""
        sizes = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._full(folder)) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    path = f"{folder}/{entry.name}"
                    sizes.update(self._local_sizes(path) if entry.is_dir() else {path: entry.stat().st_size})
        return sizes

    def _create_remotely(self, path: str, content: bytes) -> None:
        """Servers refuse a second write each in their own way, and AWS may refuse both of two that meet."""
        self._make_parent(path)
        for attempt in range(1, _CREATE_ATTEMPTS + 1):
            try:
                self._fs.pipe_file(self._full(path), content, mode="create")
                return
            except OSError:
                if self.exists(path):
                    return
                if attempt == _CREATE_ATTEMPTS:
                    raise
            time.sleep(0.1 * 2**attempt)

    def _make_parent(self, path: str) -> None:
        if not self._is_object_store:
            self._fs.makedirs(self._full(path).rpartition("/")[0], exist_ok=True)

    @contextmanager
    def _atomically(self, path: str, publish: Callable[[Path, Path], None] = os.replace) -> Iterator[str]:
        final = self._full(path)
        if self._is_object_store:
            yield final
            return
        self._make_parent(path)
        draft = f"{final.rpartition('/')[0]}/.{uuid.uuid4().hex}"
        try:
            yield draft
            if not self.is_local:
                self._fs.mv(draft, final)
                return
            with Path(draft).open("rb") as written:
                os.fsync(written.fileno())
            publish(Path(draft), Path(final))
        finally:
            with suppress(FileNotFoundError):
                self._fs.rm_file(draft)

    @contextmanager
    def _wrapping_errors(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except ClsweepError:
            raise
        except Exception as error:  # each file system has its own exception types
            raise StoreError(f"Cannot {action} {self.where(path)}: {self._without_secrets(error)}") from None

    def _without_secrets(self, error: Exception) -> str:
        return scrub(str(error) or type(error).__name__, self._url, self._options)

    def _decode_or_warn(self, path: str, content: bytes | None) -> Record | None:
        try:
            return None if content is None else self.decode(path, content)
        except DamagedFile:
            self.warn_damaged(path)
            return None

    def decode(self, path: str, content: bytes | None) -> Record:
        if content is None:
            raise DamagedFile.at(self, path, "is missing")
        try:
            record = records.decode(path, content)
        except records.NewerFormat as newer:
            cause = f"has format {newer}, from a newer clsweep"
            raise StoreError(f"{self.where(path)} {cause}. Upgrade to read it.") from None
        if record is None:
            fault = "does not match its checksum" if records.is_named_by_checksum(path) else "is damaged"
            raise DamagedFile.at(self, path, fault)
        return record


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("clsweep").warning(message)


def _remove_locally(path: str) -> None:
    """fsspec's `rm` would read brackets in the store's own name as a pattern."""
    if Path(path).is_dir():
        shutil.rmtree(path)
    else:
        Path(path).unlink()


def _version(entry: Record) -> str:
    """File systems name their checksums and times differently, so all that a listing says goes in."""
    return hashlib.sha256(json.dumps(entry, sort_keys=True, default=str).encode()).hexdigest()[:16]
