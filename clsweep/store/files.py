"""Atomic, versioned files on any fsspec URL."""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from clsweep.errors import ClsweepError, InputError, StoreError

FORMAT = 1
DEFAULT_URL = "clsweep-store"
Record = dict[str, Any]

# An object appears whole or not at all there, and a rename would be a copy.
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "memory"}


def redact(url: str) -> str:
    """A URL without its credentials and query, fit to print or store."""
    return re.sub(r"://[^/]*@", "://", url).partition("?")[0] if "://" in url else url


class Store:
    """Paths are relative to the store's root. Pickling carries the address, never a connection."""

    def __init__(self, url: str | os.PathLike[str] = DEFAULT_URL, options: Mapping[str, Any] | None = None) -> None:
        url = os.fspath(url).removeprefix("file://")
        self.is_local = "://" not in url
        self._url = str(Path(url).expanduser().resolve()) if self.is_local else url.rstrip("/")
        self._options = dict(options or {})
        if self.is_local and any(path.is_file() for path in (Path(self._url), *Path(self._url).parents)):
            raise InputError(f"The store must be a folder, but {self} is a file or lies below one.")

    def __str__(self) -> str:
        return redact(self._url)

    def __reduce__(self) -> tuple[type["Store"], tuple[str, dict[str, Any]]]:
        return Store, (self._url, self._options)

    def local_path(self, path: str = "") -> Path:
        """Where a file of a local store lies."""
        return Path(self._url, path)

    def read_bytes(self, path: str) -> bytes | None:
        with self._explained("read", path), suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(self._full(path)))
        return None

    def write_bytes(self, path: str, content: bytes) -> None:
        with self._explained("write", path), self._atomically(path) as target:
            self._fs.pipe_file(target, content)

    def upload(self, source: Path, path: str) -> None:
        with self._explained("write", path), self._atomically(path) as target:
            self._fs.put_file(str(source), target)

    def download(self, path: str, target: Path) -> None:
        with self._explained("read", path), self._fs.open(self._full(path)) as remote, target.open("wb") as local:
            shutil.copyfileobj(remote, local, 1 << 24)

    def read(self, path: str) -> Record | None:
        content = self.read_bytes(path)
        return None if content is None else self._decode(path, content)

    def read_many(self, paths: Iterable[str]) -> list[Record]:
        """Read records that exist, concurrently where the file system can."""
        paths = list(paths)
        if not paths:
            return []
        with self._explained("read", paths[0]):
            whole: Any = [None] * len(paths)
            contents = self._fs.cat_ranges([self._full(path) for path in paths], whole, whole)
            for content in contents:
                if isinstance(content, Exception):
                    raise content
        return [self._decode(path, content) for path, content in zip(paths, contents, strict=True)]

    def write(self, path: str, record: Mapping[str, Any]) -> None:
        self.write_bytes(path, _encode(record))

    def create(self, path: str, record: Mapping[str, Any]) -> Record:
        """Write a record unless one exists, and return the one that stands: of two drivers, the first wins."""
        with self._explained("write", path), suppress(FileExistsError):
            if self.is_local:
                with self._atomically(path, replace=False) as target:
                    self._fs.pipe_file(target, _encode(record))
            else:
                self._make_parent(path)
                self._fs.pipe_file(self._full(path), _encode(record), mode="create")
        standing = self.read(path)
        if standing is None:
            raise StoreError(f"{self}/{path} vanished just after it was written.")
        return standing

    def exists(self, path: str) -> bool:
        with self._explained("read", path):
            return bool(self._fs.exists(self._full(path)))

    def names(self, folder: str) -> list[str]:
        """The sorted names in a folder, less files that are still being written."""
        with self._explained("list", folder), suppress(FileNotFoundError):
            entries = self._fs.ls(self._full(folder), detail=False)
            names = (entry.rstrip("/").rpartition("/")[2] for entry in entries)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def versions(self, folder: str) -> dict[str, str]:
        """Like `names`, each with a token that changes when a remote file is written again."""
        if self.is_local:
            return dict.fromkeys(self.names(folder), "")
        with self._explained("list", folder), suppress(FileNotFoundError):
            entries = {
                entry["name"].rpartition("/")[2]: entry for entry in self._fs.ls(self._full(folder), detail=True)
            }
            return {name: _version(entry) for name, entry in entries.items() if not name.startswith(".")}
        return {}

    def sizes(self, folder: str) -> dict[str, int]:
        """The bytes of every file below a folder, by its path."""
        with self._explained("list", folder):
            found = self._fs.find(root := self._full(folder), detail=True)
            return {folder + name[len(root) :]: entry["size"] for name, entry in found.items() if name[-1] != "/"}

    def modified(self, path: str) -> float:
        """In seconds since 1970. A file that has just gone counts as new."""
        with self._explained("read", path), suppress(FileNotFoundError):
            return float(self._fs.modified(self._full(path)).timestamp())
        return time.time()

    def remove(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        with self._explained("remove", path), suppress(FileNotFoundError):
            if self.is_local and self.local_path(path).is_dir():
                shutil.rmtree(self.local_path(path))
            elif self.is_local:
                self.local_path(path).unlink()  # `rm` would read brackets in the store's own name as a pattern
            else:
                self._fs.rm(self._full(path), recursive=True)

    @cached_property
    def _connection(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.is_local:
            return LocalFileSystem(), self._url
        try:
            # A cached listing would hide what other writers add.
            system, root = fsspec.url_to_fs(self._url, **{"use_listings_cache": False, **self._options})
        except (ValueError, ImportError, TypeError) as error:
            raise InputError(f"Cannot open the store {self}: {self._without_secrets(error)}") from None
        if self._url.startswith("s3://"):
            from clsweep.store.s3_times import parse_times_quickly

            parse_times_quickly(system)
        return system, root

    @property
    def _fs(self) -> fsspec.AbstractFileSystem:
        return self._connection[0]

    @property
    def _is_object_store(self) -> bool:
        return self._url.partition("://")[0] in _OBJECT_STORES

    def _full(self, path: str) -> str:
        return f"{self._connection[1]}/{path}"

    def _make_parent(self, path: str) -> None:
        if not self._is_object_store:
            self._fs.makedirs(self._full(path).rpartition("/")[0], exist_ok=True)

    @contextmanager
    def _atomically(self, path: str, replace: bool = True) -> Iterator[str]:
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
            (os.replace if replace else os.link)(draft, final)
        finally:
            with suppress(FileNotFoundError):
                self._fs.rm_file(draft)

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except ClsweepError:
            raise
        except Exception as error:  # each file system has its own exception types
            raise StoreError(f"Cannot {action} {self}/{path}: {self._without_secrets(error)}") from None

    def _without_secrets(self, error: Exception) -> str:
        text = (str(error) or type(error).__name__).replace(self._url, str(self))
        for key, value in self._options.items():
            if re.search("key|secret|token|password", key) and value:
                text = text.replace(str(value), "***")
        return text

    def _decode(self, path: str, content: bytes) -> Record:
        try:
            record = json.loads(content)
            version = int(record.pop("format"))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise StoreError(f"{self}/{path} is damaged. Delete it, and clsweep makes it again.") from None
        if version > FORMAT:
            raise StoreError(f"{self}/{path} has format {version}, from a newer clsweep. Upgrade clsweep to read it.")
        return dict(record)


def _version(entry: Record) -> str:
    """File systems name their checksums and times differently, so all that a listing says goes in."""
    return hashlib.sha256(json.dumps(entry, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **record}, allow_nan=False, separators=(",", ":")).encode()
