"""The files of a zip or tar archive. They are read in place: no name in an archive ever becomes a path on disk."""

import bz2
import gzip
import lzma
import tarfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from clsweep.data.io.files import File, parts_of
from clsweep.data.io.workspace import Workspace
from clsweep.errors import InputError

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP_NAME_IS_UTF8 = 0x800


def archive_files(path: Path, workspace: Workspace) -> list[File]:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_files(workspace.keep(zipfile.ZipFile(path)))
    for signature, decompressor in _DECOMPRESSORS.items():
        if start.startswith(signature):
            # Files are read out of order, and each step back in a compressed stream would start it again.
            with path.open("rb") as packed, decompressor(packed) as plain:
                path = workspace.copy(plain, "Decompressing", None)
    if not tarfile.is_tarfile(path):
        raise InputError("It is not a folder, a zip or tar archive, or a Parquet file.")
    return _tar_files(workspace.keep(tarfile.TarFile(path, encoding="utf-8")))


def _zip_files(archive: zipfile.ZipFile) -> list[File]:
    lock = threading.RLock()
    return [
        File(_inner_parts(_zip_name(member)), member.file_size, partial(_in_turn, lock, archive.open, member))
        for member in archive.infolist()
        if not member.is_dir()
    ]


def _zip_name(member: zipfile.ZipInfo) -> str:
    if not member.flag_bits & _ZIP_NAME_IS_UTF8:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            return member.filename.encode("cp437").decode()
    return member.filename


def _tar_files(archive: tarfile.TarFile) -> list[File]:
    members, lock = archive.getmembers(), threading.RLock()
    # tarfile takes a missing or damaged header for the end, and would pass a part off as the whole.
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("the archive is cut short or damaged")
    # `extractfile` looks a link's target up in the archive, never on disk.
    return [
        File(_inner_parts(member.name), member.size, partial(_in_turn, lock, archive.extractfile, member))
        for member in members
        if member.isfile() or member.islnk() or member.issym()
    ]


def _inner_parts(name: str) -> tuple[str, ...]:
    parts = parts_of(name)
    if ".." in parts:
        raise InputError(f"The archive's entry {name} points outside the archive.")
    return parts


@contextmanager
def _in_turn(lock: threading.RLock, open_member: Callable[[Any], Any], member: object) -> Iterator[IO[bytes]]:
    """An archive's members share one position in its file."""
    with lock, open_member(member) as opened:
        yield opened
