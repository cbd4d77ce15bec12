"""What the readers of published data sets share: the official archives and lists, and the forms others hand out."""

import io
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.folders import read_folders
from clsweep.data.io.files import File, reading
from clsweep.data.io.locations import files_inside, files_of
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, reachable, some_files, some_of
from clsweep.data.raw import RawDataset
from clsweep.errors import InputError
from clsweep.settings import setting
from clsweep.store import stamps
from clsweep.store.origins import SourcePart
from clsweep.store.walk import Entry

#: What the readers use beside images, with ImageNet's tar for each class. A log in the source does not count.
_ANNOTATIONS = re.compile(r"(images|\w+_(train|test|split|truth))\.txt|LOC_val_solution\.csv|\w+\.mat|n\d{8}\.tar")
SIDE_HELP = "images are scaled and cropped to a square of this many pixels"


class Photographs(FromFiles):
    """A data set that is published with lists or annotations beside its images."""

    side: int = setting(256, SIDE_HELP, ge=1, le=1024)

    view = 224 / 256
    #: The official archives, which may lie in the source's folder as they were downloaded.
    archives: ClassVar[tuple[str, ...]] = ()

    def stored_side(self) -> int:
        return self.side

    def read_source(self, workspace: Workspace) -> RawDataset:
        dataset = self.read_files(self._with_archives_opened(files_of(self, workspace), workspace), workspace)
        self._note_another_size(dataset, workspace.notes)
        return dataset

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        raise NotImplementedError

    def _parts(self) -> dict[str, SourcePart]:
        return {"source": SourcePart(self.source, self._is_read)} if self.source else {}

    def _is_read(self, entry: Entry) -> bool:
        name = entry.parts[-1]
        is_published = name in self.archives or bool(_ANNOTATIONS.fullmatch(name))
        return stamps.is_data(entry) or (entry.kind == "file" and is_published)

    def _with_archives_opened(self, files: Sequence[File], workspace: Workspace) -> list[File]:
        """An official archive in the source stands for its files, unless they have been unpacked as well."""
        files = reachable(files, self, workspace.notes)
        opened = [file for file in files if file.parts[-1] not in self.archives]
        unpacked = {file.parts for file in opened}
        folders = {name for file in opened if file.is_image for name in file.parts[:-1]}
        for archive in files:
            if archive.parts[-1] in self.archives and archive.parts[-1].partition(".")[0] not in folders:
                opened += (file for file in files_inside(archive, workspace) if file.parts not in unpacked)
        return sorted(opened, key=lambda file: file.parts)

    def _note_another_size(self, dataset: RawDataset, notes: Notes) -> None:
        assert self.usual_size is not None
        gaps = []
        if (classes := len(set(dataset.train.classes))) != self.usual_size[0]:
            gaps.append(f"has {classes:,} classes where {self.name} has {self.usual_size[0]}")
        if lacking := set(self.usual_domains) - set(dataset.train.domains):
            gaps.append(f"lacks the domains {some_of(lacking)}")
        if gaps:
            notes.append(f"It {', and '.join(gaps)}. To compare with published scores, give the whole data set.")


def read_regrouped(files: Sequence[File], settings: FromFiles, notes: Notes) -> RawDataset:
    if not any(file.is_parquet for file in files):
        return read_folders(files, settings, notes)
    from clsweep.data.formats.parquet import read_parquet  # pyarrow is slow to import

    return read_parquet(files, settings, notes)


def named(files: Sequence[File], name: str) -> File | None:
    """Copies may lie in several folders, so long as they are equal."""
    found = [file for file in files if file.parts[-1] == name]
    if len(found) > 1 and len({file.read() for file in found}) > 1:
        raise InputError(f"{some_files(found)} differ. Remove all but one, or name its folder as the source.")
    return found[0] if found else None


def required(files: Sequence[File], name: str, purpose: str) -> File:
    if (found := named(files, name)) is None:
        raise InputError(f"It lacks {name}, which {purpose}.")
    return found


def fields_of(listing: File, pattern: str, form: str) -> list[tuple[str, ...]]:
    """The groups of `pattern` in each line. `form` says it in words."""
    expected, rows = re.compile(pattern), []
    for line in listing.lines():
        if not (found := expected.fullmatch(line)):
            raise InputError(f"The line {some_of([line])} of {listing.place} is not {form}.")
        rows.append(found.groups())
    return rows


def matlab_rows(file: File, variable: str, *fields: str) -> list[Any]:
    """The entries of an array, or with `fields`, a tuple of those for each entry."""
    import numpy as np
    from scipy.io import loadmat  # slow to import, and few data sets need it

    with reading(file.place):
        found = loadmat(io.BytesIO(file.read()), squeeze_me=True)
    if variable not in found:
        raise InputError(f"{file.place} holds no {variable}, so it is not the official file.")
    entries = np.atleast_1d(found[variable])
    if lacking := [name for name in fields if name not in (entries.dtype.names or ())]:
        raise InputError(f"The {variable} in {file.place} have no {lacking[0]}, so it is not the official file.")
    return list(zip(*(entries[name].tolist() for name in fields), strict=True)) if fields else list(entries.tolist())


def check_no_split_is_named(settings: FromFiles) -> None:
    if {settings.train_split, settings.test_split} != {"auto"}:
        raise InputError(
            "It is the official archive, whose splits are fixed. Remove dataset.train_split and test_split."
        )
