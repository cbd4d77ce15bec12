"""What a source's lists name, held against the images that it has."""

from collections.abc import Iterable

from clsweep.data.base_settings import FromFiles
from clsweep.data.io.files import File, parts_of
from clsweep.data.notes import Notes, account_for_missing, note_unlisted, printable, some_files, some_of
from clsweep.errors import InputError

Labelled = list[tuple[str, File]]


class ImageIndex:
    """For the official lists, whose paths are known by their last `depth` parts, however the folders were wrapped."""

    def __init__(self, files: Iterable[File], depth: int) -> None:
        self._depth, self._missing = depth, list[str]()
        self._images: dict[tuple[str, ...], list[File]] = {}
        self._listed: set[tuple[str, ...]] = set()
        for file in files:
            if file.is_image:
                self._images.setdefault(file.parts[-depth:], []).append(file)

    def find(self, rows: Iterable[tuple[str, str]], listing: File) -> Labelled:
        """From classes and paths. The order is that of class folders, so regrouping keeps the fingerprint."""
        found = []
        for name, path in rows:
            self._listed.add(key := parts_of(path)[-self._depth :])
            images = self._images.get(key, [])
            if len(images) > 1:
                raise InputError(
                    f"{listing.place} lists {printable(path)}, which could be any of {some_files(images)}. Name the"
                    " folder of one copy as the source."
                )
            found += [(name, image) for image in images]
            self._missing += [] if images else [f"{some_of([path])} in {listing.place}"]
        return sorted(found, key=lambda row: (row[0], row[1].parts[-1]))

    def check_complete(self, settings: FromFiles, notes: Notes) -> None:
        account_for_missing(self._missing, settings, notes)
        note_unlisted(
            [each for key, images in self._images.items() if key not in self._listed for each in images], notes
        )
