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

from clsweep.data.base_settings import DatasetSettings, Download
from clsweep.data.io.archives import archive_files
from clsweep.data.io.downloads import download, retried
from clsweep.data.io.files import File, TransferError, parts_of, reading
from clsweep.data.io.listing import local_file, local_files, tidy
from clsweep.data.io.workspace import Workspace
from clsweep.errors import InputError
from clsweep.store import urls
from clsweep.store.files import redact

_WAYS_AROUND = "Set dataset.source to a copy on disk, or try --profile demo, which needs no data download."


def files_of(settings: DatasetSettings, workspace: Workspace) -> list[File]:
    """Those of its source, or else of its official downloads."""
    if settings.source is not None:
        return source_files(settings.source, workspace)
    assert settings.download is not None, "`check` asks for a source where there is no download"
    files = []
    for official in (settings.download, *settings.further_downloads):
        try:
            files += _downloaded_files(official, workspace)
        except InputError as error:
            raise InputError(f"{official.url}: {error}" if settings.further_downloads else error) from None
    return files


def source_files(source: str, workspace: Workspace) -> list[File]:
    """The files of a folder or an archive, or the one Parquet file."""
    source = source.removeprefix("file://")
    if "://" not in source:
        with reading("it"):
            path = Path(source)
            return local_files(path, workspace.notes) if path.is_dir() else _unpacked(path, path.name, workspace)
    with _downloading(source):
        filesystem, root = urls.connect(source)
        if retried(partial(urls.is_folder, filesystem, root), lambda: None):
            return tidy(retried(lambda: list(_remote_files(filesystem, root, source)), lambda: None), workspace.notes)
        path = download(source, workspace)
    with reading("it"):
        return _unpacked(path, parts_of(redact(source))[-1], workspace)


def _downloaded_files(official: Download, workspace: Workspace) -> list[File]:
    """The files of an archive, or the one list."""
    with _downloading(official.url):
        path = download(official.url, workspace, official.md5)
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
        if md5 != official.md5:
            raise InputError(f"The download has the md5 {md5}, not {official.md5}.")
    if official.url.endswith(".txt"):
        return [local_file(parts_of(official.url)[-1:], path)]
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
        path = download(location, workspace) if "://" in location else Path(location)
        return local_file(parts_of(redact(location))[-1:], path)


def _unpacked(path: Path, name: str, workspace: Workspace) -> list[File]:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            name = f"{name.removesuffix('.parquet')}.parquet"
            return [local_file((name,), path)]
    return tidy(archive_files(path, workspace), workspace.notes)


def _remote_files(filesystem: fsspec.AbstractFileSystem, root: str, url: str) -> Iterator[File]:
    for name, details in urls.files_below(filesystem, root):
        parts = parts_of(unquote(name) if urls.is_http(url) else name)
        yield File(parts, details.get("size") or 0, partial(_open_remote, filesystem, details["name"], parts, url))


@contextmanager
def _open_remote(
    filesystem: fsspec.AbstractFileSystem, path: str, parts: tuple[str, ...], url: str
) -> Iterator[IO[bytes]]:
    try:
        with reading("/".join(parts), url):
            if urls.is_http(url):  # not every server serves a part of a file
                yield io.BytesIO(retried(partial(filesystem.cat_file, path)))
            else:
                with filesystem.open(path) as opened:
                    yield opened
    except InputError as error:
        raise TransferError(error) from None


@contextmanager
def _downloading(url: str) -> Iterator[None]:
    try:
        with reading("it", url):
            yield
    except InputError as error:
        raise InputError(f"{error} {_WAYS_AROUND}") from None
