"""From a path or URL to the files that lie there."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import fsspec

from clsweep.data.settings import Download
from clsweep.data.sources.archives import archive_files
from clsweep.data.sources.files import File, TransferError, parts_of, reading
from clsweep.data.sources.listing import local_file, local_files, tidy
from clsweep.data.sources.workspace import Workspace
from clsweep.errors import InputError
from clsweep.store.files import redact

#: A web server must answer soon. After that a download may take any time, so long as it keeps moving.
ANSWER_SECONDS = 6.0
STALL_SECONDS = 15.0

_WAYS_AROUND = "Set dataset.source to a copy on disk, or try --profile demo, which needs no data download."


def source_files(source: str, workspace: Workspace) -> list[File]:
    """The files of a folder or an archive, or the one Parquet file."""
    source = source.removeprefix("file://")
    if "://" not in source:
        with reading("it"):
            path = Path(source)
            return local_files(path, workspace.notes) if path.is_dir() else _unpacked(path, path.name, workspace)
    with _downloading(source):
        filesystem, root = _connect(source)
        if redact(source).endswith("/") if _is_http(source) else filesystem.isdir(root):
            return tidy(_remote_files(filesystem, root, source), workspace.notes)
        path = _fetch(source, workspace)
    with reading("it"):
        return _unpacked(path, parts_of(redact(source))[-1], workspace)


def downloaded_files(download: Download, workspace: Workspace) -> list[File]:
    """The files of an archive, or the one list."""
    with _downloading(download.url):
        path = _fetch(download.url, workspace)
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
        if md5 != download.md5:
            raise InputError(f"The download has the md5 {md5}, not {download.md5}.")
    if download.url.endswith(".txt"):
        return [local_file(parts_of(download.url)[-1:], path)]
    with reading("it"):
        return tidy(archive_files(path, workspace), workspace.notes)


def files_inside(archive: File, workspace: Workspace) -> list[File]:
    """The files of an archive that lies in a source, as if it had been unpacked there."""
    try:
        with reading("it"), archive.open() as stream:
            inner = archive_files(archive.path or workspace.copy(stream, "Copying", archive.size), workspace)
    except InputError as error:
        raise InputError(f"{archive.place}: {error}") from None
    return tidy((replace(file, parts=(*archive.parts[:-1], *file.parts)) for file in inner), workspace.notes)


def single_file(location: str, workspace: Workspace) -> File:
    location = location.removeprefix("file://")
    with reading(redact(location), location):
        path = _fetch(location, workspace) if "://" in location else Path(location)
        return local_file((redact(location),), path)


def _unpacked(path: Path, name: str, workspace: Workspace) -> list[File]:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            name = f"{name.removesuffix('.parquet')}.parquet"
            return [local_file((name,), path)]
    return tidy(archive_files(path, workspace), workspace.notes)


def _remote_files(filesystem: fsspec.AbstractFileSystem, root: str, url: str) -> Iterator[File]:
    # `find` would pass over a folder that it cannot list.
    for _folder, _subfolders, listed in filesystem.walk(root, detail=True, on_error="raise"):
        for details in listed.values():
            path = details["name"]
            name = path.removeprefix(root.rstrip("/"))
            if not name.endswith("/"):  # an object store's marker of a folder
                parts = parts_of(unquote(name) if _is_http(url) else name)
                yield File(parts, details.get("size") or 0, partial(_open_remote, filesystem, path, parts, url))


@contextmanager
def _open_remote(
    filesystem: fsspec.AbstractFileSystem, path: str, parts: tuple[str, ...], url: str
) -> Iterator[IO[bytes]]:
    try:
        with reading("/".join(parts), url):
            if _is_http(url):  # not every server serves a part of a file
                yield io.BytesIO(filesystem.cat_file(path))
            else:
                with filesystem.open(path) as opened:
                    yield opened
    except InputError as error:
        raise TransferError(error) from None


def _fetch(url: str, workspace: Workspace) -> Path:
    filesystem, path = _connect(url)
    deadline, as_one_stream = ({"timeout": ANSWER_SECONDS}, {"block_size": 0}) if _is_http(url) else ({}, {})
    size = filesystem.info(path, **deadline)["size"]
    with filesystem.open(path, **as_one_stream) as remote:
        return workspace.copy(remote, "Downloading", size)


def _connect(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not _is_http(url):
        return fsspec.url_to_fs(url, use_listings_cache=False)
    import aiohttp  # a bare GPU machine reads local sources without it

    timeout = aiohttp.ClientTimeout(total=None, connect=ANSWER_SECONDS, sock_read=STALL_SECONDS)
    return fsspec.url_to_fs(url, client_kwargs={"timeout": timeout, "trust_env": True})


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


@contextmanager
def _downloading(url: str) -> Iterator[None]:
    try:
        with reading("it", url):
            yield
    except InputError as error:
        raise InputError(f"{error} {_WAYS_AROUND}") from None
