"""Which image each path in a user's list means. Lists are often written on another machine, or from another folder."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from clsweep.data.formats.splits import REST, Parts, Sample, role_of
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.listing import local_file
from clsweep.data.notes import Notes, some_files, some_of
from clsweep.errors import InputError
from clsweep.store.stamps import IMAGE_SUFFIXES, IMAGES_BELOW, as_inputs

_PATHS_TRIED = 200


class Locator:
    def __init__(self, files: Sequence[File], folder: Path | None) -> None:
        """`folder` is where `files` lie, if that is on this machine. A path may then lead out of it."""
        #: The local paths that have been looked at, and whether any other image in `folder` could have mattered.
        self._folder, self._seen, self._has_searched = folder, set[str](), False
        #: By name, with its extension and without, and then by folder.
        self._images: dict[str, dict[Parts, list[File]]] = {}
        for file in files:
            for name in (file.parts[-1], posixpath.splitext(file.parts[-1])[0]) if file.is_image else ():
                self._images.setdefault(name, {}).setdefault(file.parts[:-1], []).append(file)

    def locate(self, samples: Sequence[Sample], split: str, notes: Notes) -> list[Sample]:
        """The paths of one split are all moved in the same way, so a missing image is never taken for a namesake."""
        paths, role = [sample.image for sample in samples], "train" if split == REST else role_of(split)
        found, listed = list(map(self.as_written, paths)), list(map(parts_of, paths))
        self._seen.update(str(image.path) for image in found if image and image.path)
        self._has_searched |= not all(found)
        tried = [] if any(found) else filter(None, listed[:: len(listed) // _PATHS_TRIED + 1])
        moves = Counter(_move(parts[:-1], folder) for parts in tried for folder in self._images.get(parts[-1], ()))
        scores = {move: (count, -move[0], role in map(role_of, move[1])) for move, count in moves.items()}
        highest = max(scores.values(), default=None)
        if len(best := [move for move in scores if scores[move] == highest]) > 1:
            folders = some_of("/".join(added) or "." for _, added in best)
            raise InputError(f"Its paths could start in any of {folders}. Set dataset.root to one.")
        for dropped, added in best:
            found = [self._at((*added, *parts[dropped:])) for parts in listed]
            path, place = next((path, image.place) for path, image in zip(paths, found, strict=True) if image)
            notes.append(f"The listed {path!r} is taken to be {place!r}. If that is wrong, set dataset.root.")
        return [sample._replace(image=image or sample.image) for sample, image in zip(samples, found, strict=True)]

    def inputs(self) -> list[str]:
        """What the images that were located depend on, as `stamps.stamp_of_inputs` takes it."""
        return as_inputs(self._seen) + [f"{self._folder}{IMAGES_BELOW}"] * self._has_searched if self._folder else []

    def as_written(self, path: str) -> File | None:
        path = path.replace("\\", "/")
        if not (path.startswith("/") or ".." in parts_of(path)):
            return self._at(parts_of(path))
        if self._folder is None or not path.lower().endswith(IMAGE_SUFFIXES):
            return None
        target = Path(posixpath.normpath(self._folder / path))
        if inside := self._at(parts_of(posixpath.relpath(target, self._folder))):
            return inside
        self._seen.add(str(target))
        return local_file((str(target),), target) if posixpath.isfile(target) else None

    def _at(self, parts: Parts) -> File | None:
        if len(found := self._images.get("".join(parts[-1:]), {}).get(parts[:-1], [])) > 1:
            raise InputError(f"A path could be any of {some_files(found)}. List it with its extension.")
        return found[0] if found else None


def _move(listed: Parts, actual: Parts) -> tuple[int, Parts]:
    """How many folders come off the front of a listed path, and which are put there."""
    while listed and actual and listed[-1] == actual[-1]:
        listed, actual = listed[:-1], actual[:-1]
    return len(listed), actual
