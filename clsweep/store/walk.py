"""The entries of a local source. Links are followed, loops end, and what clsweep itself wrote is no part of it."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from clsweep.store import layout
from clsweep.store.cache import cache_folder

#: An empty file that marks a folder of figures, which would otherwise pass for a class.
OUTPUT_MARK = ".clsweep-output"

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_STORE_ENTRY = re.compile(r"(datasets-|backbones-)?[0-9a-f]{16}(-[0-9a-f]{8,16})?(\.(json|safetensors|zip))?")


class Entry(NamedTuple):
    #: The names that lead to it from the top of the source.
    parts: tuple[str, ...]
    path: str
    #: Only a file can be read. `broken` is a link to nothing, and `closed` a folder that cannot be listed.
    kind: Literal["file", "broken", "closed", "empty", "hidden", "loop"]


class _Child(NamedTuple):
    name: str
    kind: Literal["file", "broken", "hidden", "folder", "link"]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def walk(top: Path) -> Iterator[Entry]:
    """Everything below `top` but the folders that hold something, in the order of their names."""
    children = functools.cache(_children)
    real_top, cache = top.resolve(), cache_folder().resolve()

    def leads_back(target: Path, folder: Path) -> bool:
        """Whether going down from a link's target comes to the link again. Links that point up are never taken."""
        ahead, seen = [target], {target}
        while ahead and folder not in seen:
            here = ahead.pop()
            below = {(here / name).resolve() for name, kind in children(here) or [] if kind in ("folder", "link")}
            new = {each for each in below - seen if not (here.is_relative_to(each) or real_top.is_relative_to(each))}
            seen |= new
            ahead += new
        return folder in seen

    def visit(parts: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[Entry]:
        folder, listed = str(top.joinpath(*parts)), children(above[-1])
        if listed is None:
            yield Entry(parts, folder, "closed")
            return
        names = {child.name for child in listed}
        is_new_mlflow = above[-1].name == "mlflow" and all(is_hidden(name) or name == "artifacts" for name in names)
        if parts and (above[-1] == cache or is_new_mlflow or names & {OUTPUT_MARK, "mlflow.db"}):
            return
        is_a_stores = above[-1].name in layout.NAMES
        if parts and not is_a_stores and all(kind == "hidden" for _, kind in listed):
            yield Entry(parts, folder, "empty")
        for name, kind in listed:
            below, path = (*parts, name), f"{folder}/{name}"
            if is_a_stores and _STORE_ENTRY.fullmatch(name):
                continue
            if kind == "folder":
                yield from visit(below, (*above, above[-1] / name))
            elif kind == "link":
                target = (above[-1] / name).resolve()
                if any(each.is_relative_to(target) for each in above) or leads_back(target, above[-1]):
                    yield Entry(below, path, "loop")
                else:
                    yield from visit(below, (*above, target))
            else:
                yield Entry(below, path, kind)

    return visit((), (real_top,))


def _children(folder: Path) -> list[_Child] | None:
    try:
        with os.scandir(folder) as entries:
            return sorted(child for entry in entries if (child := _child(entry)))
    except OSError:
        return None


def _child(entry: os.DirEntry[str]) -> _Child | None:
    """None for a pipe or a device."""
    if is_hidden(entry.name):
        return _Child(entry.name, "hidden")
    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (Path's own raises for a closed folder)
        return _Child(entry.name, "broken")
    if entry.is_dir():
        return _Child(entry.name, "link" if entry.is_symlink() else "folder")
    return _Child(entry.name, "file") if entry.is_file() else None
