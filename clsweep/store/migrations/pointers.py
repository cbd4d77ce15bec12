"""The records in `sources/` that earlier revisions of the readers wrote."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from clsweep.settings import digest
from clsweep.store import stamps
from clsweep.store.files import Record
from clsweep.store.origins import Source
from clsweep.store.walk import walk

if TYPE_CHECKING:
    from clsweep.store.sources import SourceRecord


def upgraded_pointer(record: Record) -> Record:
    """The first revision had no number. The second named a superseded fingerprint only in its note."""
    old = (record.get("correction") or "").partition("misread it. Runs on the old form, ")[2].partition(",")[0]
    return {"revision": 1, "superseded": [old] if old else []} | record


def corrected(new: "SourceRecord", old: "SourceRecord | None", source: Source) -> "SourceRecord":
    """With a note if a fix has changed the fingerprint, and with every fingerprint that fixes have replaced."""
    misread, note = new.supersedes, None
    if old and old.fingerprint == new.fingerprint:
        note = old.correction
    elif old and (old.is_outdated or old.fingerprint == misread):
        if old.fingerprint != misread and _has_the_same_files(old, new, source):
            misread = old.fingerprint
        cause = "misread it" if old.fingerprint == misread else "misread it, or its files have changed since"
        note = (
            f"It is read anew, as {new.fingerprint}, because an earlier clsweep {cause}. Runs on the old form,"
            f" {old.fingerprint}, have other ids. They still open by id and in MLflow, but do not quote their results."
        )
    superseded = {*(old.superseded if old else ()), *filter(None, [misread])}
    return replace(new, correction=note, superseded=sorted(superseded))


def paths_in_runs(source: Source, section: str, runs: Iterable[Record], here: Path) -> Iterator[dict[str, str]]:
    """Where a moved project's source may have lain. These records do not say, but the runs' settings do."""
    dotted = [f"{section}.{key}" for key in source.paths]
    for values in dict.fromkeys(tuple(run["settings"].get(key) for key in dotted) for run in runs):
        paths = dict(zip(source.paths, values, strict=True))
        if all(_was_written_so(paths[key], written, here) for key, written in source.written.items()):
            yield paths


def _has_the_same_files(old: "SourceRecord", new: "SourceRecord", source: Source) -> bool:
    """The first two revisions had one `stamp`, which is taken again in their way."""
    if old.revision > 2:
        return (old.stamps, old.inputs_stamp) == (new.stamps, new.inputs_stamp)
    with suppress(OSError):
        taken = map(stamps.first_stamp, source.paths.values()) if old.revision == 1 else _second_stamps(source)
        return old.stamp is not None and old.stamp in taken
    return False


def _second_stamps(source: Source) -> Iterator[str]:
    """Of names, sizes and times. A list was stamped together with all the images below its root."""

    def state(path: str) -> tuple[str, int, int]:
        return path, (stat := Path(path).stat()).st_size, stat.st_mtime_ns

    def stamp(top: Path, is_read: stamps.Filter) -> str:
        if not top.is_dir():
            return digest([state(str(top))])
        return digest([state(each.path) if each.kind == "file" else each.path for each in walk(top) if is_read(each)])

    paths = {key: Path(path) for key, path in source.paths.items()}
    if source.origin.get("name") == "list" and "source" in paths:
        places = paths["source"], paths.get("test_list"), paths.get("root", paths["source"].parent)
        yield digest([stamp(place, stamps.is_image) for place in places if place])
    elif "source" in paths:
        yield stamp(paths["source"], stamps.is_data)


def _was_written_so(path: object, written: str, here: Path) -> bool:
    if not isinstance(path, str) or PurePath(written).is_absolute():
        return path == written
    parts, ending = PurePath(path).parts, tuple(part for part in PurePath(written).parts if part not in ("..", "~"))
    return parts[len(parts) - len(ending) :] == ending and not PurePath(path).is_relative_to(here)
