"""The records in `sources/` that earlier revisions of the readers wrote."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from clsweep.store.files import Record
from clsweep.store.origins import Source
from clsweep.store.stamps import first_stamp

if TYPE_CHECKING:
    from clsweep.store.sources import Pointer


def upgraded_pointer(record: Record) -> Record:
    """The first revision had no number. The second named a superseded fingerprint only in its note."""
    old = (record.get("correction") or "").partition("misread it. Runs on the old form, ")[2].partition(",")[0]
    return {"revision": 1, "superseded": [old] if old else []} | record


def has_the_same_files(old: "Pointer", new: "Pointer", source: Source) -> bool:
    """Before the third revision there was one `stamp`. Only the first revision's can be taken again."""
    if old.revision >= 3:
        return (old.stamps, old.inputs_stamp) == (new.stamps, new.inputs_stamp)
    return old.revision == 1 and old.stamp is not None and old.stamp in map(first_stamp, source.paths.values())


def paths_in_runs(source: Source, section: str, runs: Iterable[Record], here: Path) -> Iterator[dict[str, str]]:
    """Where a moved project's source may have lain. These records do not say, but the runs' settings do."""
    dotted = [f"{section}.{key}" for key in source.paths]
    for values in dict.fromkeys(tuple(run["settings"].get(key) for key in dotted) for run in runs):
        paths = dict(zip(source.paths, values, strict=True))
        if all(_was_written_so(paths[key], written, here) for key, written in source.written.items()):
            yield paths


def _was_written_so(path: object, written: str, here: Path) -> bool:
    if not isinstance(path, str) or PurePath(written).is_absolute():
        return path == written
    parts, ending = PurePath(path).parts, tuple(part for part in PurePath(written).parts if part not in ("..", "~"))
    return parts[len(parts) - len(ending) :] == ending and not PurePath(path).is_relative_to(here)
