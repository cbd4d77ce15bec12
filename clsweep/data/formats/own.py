"""A data set that a user's own code lists."""

import functools
import io
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from clsweep.data.io.listing import local_file
from clsweep.data.notes import Notes
from clsweep.data.own_settings import OwnDataset
from clsweep.data.raw import Picture, RawDataset, Rows
from clsweep.errors import InputError
from clsweep.plugins import failures
from clsweep.store.cache import cache_folder
from clsweep.store.origins import MissingSource
from clsweep.store.stamps import as_inputs

_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})

_records: list[set[str]] = []


@dataclass(frozen=True)
class _InMemory:
    """Lossless, and then read like any file, so that deep and turned images are treated alike."""

    place: str
    image: Image.Image

    def read(self) -> bytes:
        content = io.BytesIO()
        self.image.save(content, "TIFF")
        return content.getvalue()


def read_own(settings: OwnDataset, notes: Notes) -> RawDataset:
    with _recording_opened() as opened:
        entries = {split: _listed(settings, split) for split in ("train", "test")}
    firsts = (entry[0] for own in entries.values() for entry in own if isinstance(entry, tuple | list) and entry)
    paths = [os.fsdecode(each) for each in firsts if isinstance(each, str | os.PathLike)]
    if not entries["train"] or (paths and not any(map(os.path.exists, paths))):
        raise MissingSource(
            f"train image 0 is {paths[0]}, which is not a file." if paths else "`images` lists no images."
        )
    notes.depend_on(as_inputs([*opened, *paths]), settings)
    train, test = (
        [_labelled(entry, f"{split} image {number}") for number, entry in enumerate(own)]
        for split, own in entries.items()
    )
    order = sorted({name for name, _ in train}, key=_rank)
    return RawDataset(Rows.of(train), Rows.of(test) if test else None, order, settings.test_share)


def _listed(settings: OwnDataset, split: Any) -> list[Any]:
    try:
        return list(settings.images(split))
    except Exception as error:  # the user's own code
        kind = MissingSource if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"`images` failed: {failures.describe_in_full(error)}") from None


def _rank(name: str) -> tuple[bool, int, str]:
    """Numbers come in their own order, so class 10 follows class 9."""
    return not name.isdecimal(), int(name) if name.isdecimal() else 0, name


def _labelled(entry: Any, place: str) -> tuple[str, Picture]:
    if not (isinstance(entry, tuple | list) and len(entry) == 2):
        raise InputError(f"`images` must give pairs of an image and a label, and {place} is not one.")
    image, label = entry[0], entry[1].item() if getattr(entry[1], "ndim", None) == 0 else entry[1]
    if not isinstance(label, str | int):
        raise InputError(f"A label is text or a whole number, but that of {place} is a {type(label).__name__}.")
    if isinstance(image, str | os.PathLike):
        if not Path(image).is_file():
            raise InputError(f"{place} is {image}, which is not a file.")
        return str(label), local_file((str(image),), Path(image))
    return str(label), _InMemory(place, image if isinstance(image, Image.Image) else _from_array(image, place))


def _from_array(image: Any, place: str) -> Image.Image:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] == 3)):
        raise InputError(
            f"An image is a path, a PIL image, or a uint8 array of height × width (× 3), but {place} is"
            f" {pixels.dtype} of shape {list(pixels.shape)}."
        )
    return Image.fromarray(pixels)


@contextmanager
def _recording_opened() -> Iterator[set[str]]:
    """The files that the code opens and the folders that it lists, unless a compiled library does so."""
    _install_hook()
    _records.append(paths := set[str]())
    try:
        yield paths
    finally:
        _records.pop()
        libraries = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
        system = tuple(f"{folder}/" for folder in (*libraries, cache_folder(), "/proc", "/sys", "/dev", "/etc"))
        paths -= {path for path in paths if f"{path}/".startswith(system)}


@functools.cache
def _install_hook() -> None:
    """Python has no way to remove one."""
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not (_records and event in _EVENTS and isinstance(arguments[0], str | bytes | os.PathLike)):
        return
    is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    is_an_import = str(sys._getframe(1).f_globals.get("__name__")).startswith("importlib.")
    if not (is_written or is_an_import):
        _records[-1].add(os.fsdecode(arguments[0]))
