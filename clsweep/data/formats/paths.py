"""Which image each path in a user's list means. Lists are often written on another machine, or from another folder."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from clsweep.data.formats.splits import Role, role_of
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.listing import local_file
from clsweep.data.notes import Notes, some_files, some_of
from clsweep.errors import InputError
from clsweep.store.stamps import IMAGE_SUFFIXES, IMAGES_BELOW, as_inputs

Parts = tuple[str, ...]
#: How many folders come off the front of each listed path, and which are put there.
Move = tuple[int, Parts]

_PATHS_TRIED = 200


def names_an_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


class Locator:
    def __init__(self, files: Sequence[File], folder: Path | None, notes: Notes) -> None:
        """`folder` is where `files` lie, if that is on this machine. A path may then lead out of it."""
        self._folder, self._notes = folder, notes
        #: The local paths that have been looked at, and whether any other image in `folder` could have mattered.
        self._seen, self._has_searched = set[str](), False
        self._images: dict[Parts, list[File]] = {}
        self._by_name: dict[str, list[Parts]] = {}
        for file in files:
            if file.is_image:
                for name in (file.parts[-1], posixpath.splitext(file.parts[-1])[0]):
                    self._images.setdefault((*file.parts[:-1], name), []).append(file)
                    self._by_name.setdefault(name, []).append(file.parts[:-1])

    def locate(self, paths: Sequence[str], role: Role) -> list[File | None]:
        """The paths of one split are all moved in the same way, so a missing image is never taken for a namesake."""
        found = [self.as_written(path) for path in paths]
        self._seen.update(str(image.path) for image in found if image and image.path)
        self._has_searched |= not all(found)
        if any(found):
            return found
        listed = list(map(parts_of, paths))
        dropped, added = self._best_move(listed[:: len(listed) // _PATHS_TRIED + 1], role)
        found = [self._at((*added, *parts[dropped:])) for parts in listed]
        if example := next(((path, image.place) for path, image in zip(paths, found, strict=True) if image), None):
            path, place = example
            self._notes.append(f"The listed {path!r} is taken to be {place!r}. If that is wrong, set dataset.root.")
        return found

    def inputs(self) -> list[str]:
        """What the images that were located depend on, as `stamps.stamp_of_inputs` takes it."""
        if self._folder is None:
            return []
        return as_inputs(self._seen) + [f"{self._folder}{IMAGES_BELOW}"] * self._has_searched

    def as_written(self, path: str) -> File | None:
        path = path.replace("\\", "/")
        if not (path.startswith("/") or ".." in parts_of(path)):
            return self._at(parts_of(path))
        if self._folder is None or not names_an_image(path):
            return None
        target = Path(posixpath.normpath(self._folder / path))
        if inside := self._at(parts_of(posixpath.relpath(target, self._folder))):
            return inside
        self._seen.add(str(target))
        return local_file((str(target),), target) if posixpath.isfile(target) else None

    def _at(self, parts: Parts) -> File | None:
        found = self._images.get(parts, [])
        if len(found) > 1:
            raise InputError(f"A path could be any of {some_files(found)}. List it with its extension.")
        return found[0] if found else None

    def _best_move(self, tried: list[Parts], role: Role) -> Move:
        moves = {_move(parts[:-1], folders) for parts in tried if parts for folders in self._by_name.get(parts[-1], [])}

        def score(move: Move) -> tuple[int, int, bool]:
            dropped, added = move
            found = sum((*added, *parts[dropped:]) in self._images for parts in tried)
            return found, -dropped, role in map(role_of, added)

        scores = {move: score(move) for move in moves}
        highest = max(scores.values(), default=None)
        best = [move for move in moves if scores[move] == highest]
        if len(best) > 1:
            folders = some_of("/".join(added) or "." for _, added in best)
            raise InputError(f"Its paths could start in any of {folders}. Set dataset.root to one.")
        return best[0] if best else (0, ())


def _move(listed: Parts, actual: Parts) -> Move:
    while listed and actual and listed[-1] == actual[-1]:
        listed, actual = listed[:-1], actual[:-1]
    return len(listed), actual
