"""A stamp is a hash of what the file system says of some local files: it shows an edit without reading anything.

Names, sizes and times of modification can all be equal for different files. So, as in git's index, the inode and its
time of change count too. An equal stamp thus means the same files, and another stamp only that they may differ.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from clsweep.settings import digest
from clsweep.store.walk import Entry, is_hidden, walk

#: HEIC and JPEG XL cannot be decoded. They are here to be named as unreadable.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".jxl"),
)
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
#: A dangling link with another ending may have led to a folder, such as `St. Bernard`.
TEXT_SUFFIXES = (".txt", ".md", ".log", ".out", ".err", ".json", ".yaml", ".yml", ".csv", ".html", ".py", ".sh")
WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".ckpt", ".npz", ".pth.tar")
#: After a folder's path, these stand for the images in it, and for all images below it.
IMAGES_IN, IMAGES_BELOW = "/*", "/**"

Filter = Callable[[Entry], bool]

_OFFICIAL_FILES = re.compile(r"train|test|(batches\.)?meta|data_batch_\d|test_batch|(wnids|val_annotations)\.txt")
#: Linux follows 40 links in one path, so a walk through one loop ends by itself before this.
_MOST_VISITS = 64
_MOST_NAMED_IN_A_FOLDER = 64


def is_data(entry: Entry) -> bool:
    name = entry.parts[-1].lower()
    if entry.kind != "file":
        return entry.kind in ("broken", "closed") and not name.endswith(TEXT_SUFFIXES)
    if name.endswith(IMAGE_SUFFIXES):
        return len(entry.parts) > 1  # an image in the top folder has no class
    return name.endswith(PARQUET_SUFFIXES) or bool(_OFFICIAL_FILES.fullmatch(name))


def is_image(entry: Entry) -> bool:
    return entry.parts[-1].lower().endswith(IMAGE_SUFFIXES)


def is_weights(entry: Entry) -> bool:
    return entry.parts[-1].lower().endswith(WEIGHTS_SUFFIXES)


def local_path(source: str | None) -> Path | None:
    """None for a download, a URL, a name in a hub, or a path that has gone."""
    if source is None or "://" in source:
        return None
    return path if (path := Path(source)).is_absolute() and os.path.exists(path) else None  # noqa: PTH110 (never raises)


def stamp(top: Path, is_read: Filter) -> str | None:
    """In a folder only the files that a reader might read count, so a log or an experiment file can lie there.

    None if there are none, as in an empty mount point, or in a clone that has only the annotations.
    """
    if not top.is_dir():
        return digest(_state(top))
    entries = [entry for entry in walk(top) if is_read(entry)]
    if not any(entry.kind == "file" and not entry.path.endswith((*TEXT_SUFFIXES, ".mat")) for entry in entries):
        return None
    return digest([(entry.parts, entry.kind == "file" and _state(entry.path)) for entry in entries])


def stamp_of_inputs(inputs: Iterable[str]) -> str:
    """An input is a file, which may be missing; a folder, for the names in it; or a folder's images."""
    return digest([_input_state(each) for each in inputs])


def as_inputs(images: Iterable[str]) -> list[str]:
    """A folder stands for its images where they are many, which keeps a pointer small."""
    by_folder: dict[str, list[str]] = {}
    for path in sorted(set(images)):
        by_folder.setdefault(path.rpartition("/")[0], []).append(path)
    inputs = []
    for folder, paths in by_folder.items():
        are_many = len(paths) > _MOST_NAMED_IN_A_FOLDER and folder
        inputs += [folder + IMAGES_IN] if are_many else []
        inputs += (path for path in paths if not (are_many and _names_an_image(path.rpartition("/")[2])))
    return inputs


def first_stamp(source: str | None) -> str | None:
    """The stamp as the first revision of the readers recorded it: of every file, however it is reached."""
    if (top := local_path(source)) is None:
        return None
    files, visits = [] if top.is_dir() else [top], Counter[Path]()
    for folder, _, names in os.walk(top, followlinks=True):
        visits[real := Path(folder).resolve()] += 1
        if visits[real] > _MOST_VISITS:
            return "endless"
        files += (path for name in names if (path := Path(folder, name)).exists())
    return digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)])


def _input_state(path: str) -> object:
    with suppress(OSError):
        if path.endswith(IMAGES_BELOW):
            return stamp(Path(path.removesuffix(IMAGES_BELOW)), is_image)
        if path.endswith(IMAGES_IN):
            folder = path.removesuffix(IMAGES_IN)
            return [(name, _state(f"{folder}/{name}")) for name in _names(folder) if _names_an_image(name)]
        return _names(path) if Path(path).is_dir() else _state(path)
    return None


def _names(folder: str) -> list[str]:
    return sorted(path.name for path in Path(folder).iterdir() if not is_hidden(path.name))


def _names_an_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not is_hidden(name)


def _state(path: Path | str) -> tuple[int, ...] | None:
    """The device is left out, as each node numbers a shared disk in its own way."""
    try:
        stat = os.stat(path)  # noqa: PTH116 (a Path for each of a million images takes seconds)
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
