"""A source's files in an order that no file system decides, less what is hidden or leads nowhere new."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

from clsweep.data.io.files import File, parts_of
from clsweep.data.notes import Notes, some_of
from clsweep.store.walk import OUTPUT_MARK, is_hidden, walk

#: Hidden things that systems and tools leave everywhere, and that are never anyone's data.
_LITTER = ("._", ".DS_Store", ".git", ".cache", ".ipynb_checkpoints", ".venv", ".Trash", ".nfs", OUTPUT_MARK)


def local_file(parts: tuple[str, ...], path: Path) -> File:
    return File(parts, path.stat().st_size, partial(_open, path), path=path)


def local_files(folder: Path, notes: Notes) -> list[File]:
    """Follows links, which fsspec does not: hub caches and regrouped splits are made of them."""
    files, loops, empty = [], [], []
    for entry in walk(folder):
        parts, path = parts_of("/".join(entry.parts)), Path(entry.path)
        match entry.kind:
            case "file":
                files.append(local_file(parts, path))
            case "broken":
                obstacle = f"there is no such file or folder as {path.readlink()}, which it links to"
                files.append(File(parts, 0, partial(_open, path), obstacle))
            case "closed" if not parts:
                raise PermissionError("the folder cannot be listed")
            case "closed":
                files.append(File(parts, 0, partial(_open, path), "the folder cannot be listed"))
            case "hidden":
                files.append(File(parts, 0, partial(_open, path)))
            case "loop":
                loops.append("/".join(parts))
            case "empty":
                empty.append("/".join(parts))
    if loops:
        notes.append(f"Links that lead in a circle are not followed: {some_of(loops, 20)}. They can be removed.")
    if empty:
        notes.append(f"Left out: the empty folders {some_of(empty, 20)}. If one is a class or a split, fill it.")
    return tidy(files, notes)


def tidy(files: Iterable[File], notes: Notes) -> list[File]:
    kept, hidden = [], set()
    for file in files:
        depth = next((depth for depth, name in enumerate(file.parts) if is_hidden(name)), None)
        if depth is None:
            kept += [file] if file.parts else []
        elif (name := file.parts[depth]).startswith(".") and not name.startswith(_LITTER) and not name.endswith(".crc"):
            hidden.add("/".join(file.parts[: depth + 1]))
    if hidden:
        notes.append(f"Left out, as they are hidden: {some_of(hidden, 20)}. To use one, take the dot off its name.")
    return sorted(kept, key=lambda file: file.parts)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")
