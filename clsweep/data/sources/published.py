"""What the readers of published data sets share: the official archives and lists, and the forms others hand out."""

import re
from collections.abc import Sequence

from clsweep.data.settings import FromFiles, Photographs
from clsweep.data.sources.collection import Collection
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import read_folders
from clsweep.data.sources.locations import files_inside
from clsweep.data.sources.notes import Notes, reachable, some_files, some_of
from clsweep.data.sources.parquet import parquet_files, read_parquet
from clsweep.data.sources.workspace import Workspace
from clsweep.errors import InputError


def with_archives_opened(files: Sequence[File], settings: Photographs, workspace: Workspace) -> list[File]:
    """An official archive in the source stands for its files, unless they have been unpacked as well."""
    files = reachable(files, settings, workspace.notes)
    opened = [file for file in files if file.parts[-1] not in settings.archives]
    unpacked = {file.parts for file in opened}
    folders = {name for file in opened if file.is_image for name in file.parts[:-1]}
    for archive in files:
        if archive.parts[-1] in settings.archives and archive.parts[-1].partition(".")[0] not in folders:
            opened += (file for file in files_inside(archive, workspace) if file.parts not in unpacked)
    return sorted(opened, key=lambda file: file.parts)


def read_regrouped(files: Sequence[File], settings: FromFiles, notes: Notes) -> Collection:
    return (read_parquet if parquet_files(files) else read_folders)(files, settings, notes)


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


def note_another_size(collection: Collection, settings: Photographs, notes: Notes) -> None:
    assert settings.usual_size is not None
    gaps = []
    if (classes := len(set(collection.train.classes))) != settings.usual_size[0]:
        gaps.append(f"has {classes:,} classes where {settings.name} has {settings.usual_size[0]}")
    if lacking := set(settings.usual_domains) - set(collection.train.domains):
        gaps.append(f"lacks the domains {some_of(lacking)}")
    if gaps:
        notes.append(f"It {', and '.join(gaps)}. To compare with published scores, give the whole data set.")
