"""Which split each Parquet file of a source is a shard of, from its path alone."""

import re
from collections.abc import Collection, Container, Sequence
from itertools import takewhile

from clsweep.data.formats.columns import SPLIT_COLUMNS
from clsweep.data.formats.split_names import is_plain, role_of
from clsweep.data.formats.splits import REST
from clsweep.data.formats.tables import Table, partition_of
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, some_files, some_of

_EXTENSION = re.compile(r"(\.(snappy|gz|gzip|zstd|lz4))?\.(parquet|parq|pq)$", re.IGNORECASE)
_COUNTED = re.compile(r"(\d+)[-_]of[-_](\d+)")
_PART = r"(?:part|shard|chunk|batch)"
#: How Hugging Face, Spark, Dask, Ray and pyarrow number their files.
_NUMBER = re.compile(
    rf"""
    (?:(?:^|[-_. ]){_PART})? [-_. ]? (?:
        \d+[-_]of[-_]\d+.*
        | (?<![a-z\d]) (?:\d+[-_])? (?=[a-f]*\d) [\da-f]{{8}}.*    # a hash or a UUID
        | (?<!\d) (?!(?:19|20)\d\d(?!\d)) \d+(?:[-_.]\d+)*        # but no year
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
_EARLY_NUMBER = re.compile(rf"(?:^|[-_. ])(?:{_PART}[-_]?\d+|0\d+)(?=[-_. ])", re.IGNORECASE)
#: A number after one of these words tells splits apart, not shards.
_VARIANT = re.compile(r"(?<![a-z])(v|version|fold|seed|task)[-_]?$", re.IGNORECASE)


def by_split(files: Sequence[File], keys: Sequence[str], notes: Notes) -> dict[str, list[Table]]:
    """A split's name is its files' path, less the folders that all files share and the shards' numbers.

    Files in one folder are one split unless their names or the keys say otherwise.
    """
    levels = zip(*(file.parts[:-1] for file in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    named = {_EXTENSION.sub("", name.strip().lower()) for key in keys for name in key.split("+")}
    tables, splits = [Table(file, shared) for file in files], dict[str, list[Table]]()
    for table in tables:
        splits.setdefault(_split_of(table.file.parts[shared:], named), []).append(table)
    folders = {tuple(filter(None, map(_folder_name, file.parts[:-1]))) for file in files}
    if len(splits) == 1 or len(folders) > 1 or keys or any(map(role_of, splits)):
        return splits
    _note_pooled(files, notes)
    return {REST: tables}


def note_doubtful_shards(files: Collection[File], notes: Notes) -> None:
    # Shards count from 0, and a test set is seldom large enough to need any.
    tests = [file for file in files if re.fullmatch(r"(test|val)[a-z]*[-_]?[1-9]\.\w+", file.parts[-1].lower())]
    if len(tests) > 1:
        _note_pooled(tests, notes)
    totals: dict[str, list[int]] = {}
    for file in files:
        if found := _COUNTED.search(file.parts[-1]):
            totals.setdefault("/".join((*file.parts[:-1], f"{file.parts[-1][: found.start()]}*")), []).append(
                int(found[2])
            )
    if wrong := [series for series, listed in totals.items() if set(listed) != {len(listed)}]:
        notes.append(
            f"There are not as many files {some_of(wrong)} as their names say. If a download was cut short or left"
            " old files behind, fetch it again."
        )


def _note_pooled(files: Sequence[File], notes: Notes) -> None:
    notes.append(
        f"{some_files(files)} are read as one split. If they are several, name them in dataset.train_split and"
        " dataset.test_split."
    )


def _split_of(path: tuple[str, ...], named: Container[str]) -> str:
    folders = [_EXTENSION.sub("", name) for part in path[:-1] if (name := _folder_name(part))]
    stem = _EXTENSION.sub("", path[-1])
    short = _EARLY_NUMBER.sub("", _NUMBER.sub("", stem))
    is_a_name = stem.lower() in named or role_of(short) != role_of(stem)
    is_a_variant = _VARIANT.search(short) and not _COUNTED.search(stem)
    parts = [*folders, *filter(None, [stem if is_a_name or is_a_variant else short.strip("-_. ")])]
    # `datasets` calls whatever it saves train, so the folder that it was saved in knows better.
    if folders and parts[-1].lower() == "train" and is_plain(folders[-1]):
        parts = folders
    last = max((index for index, part in enumerate(parts) if role_of(part)), default=len(parts))
    parts = parts[: last + 1]
    doubled = len(parts) > 1 and parts[-1].lower() == parts[-2].lower()
    return "/".join(parts[:-1] if doubled else parts) or REST


def _folder_name(folder: str) -> str | None:
    """A hive folder is a column, unless it is the split."""
    if partition := partition_of(folder):
        return partition[1] if partition[0].lower() in SPLIT_COLUMNS and role_of(partition[1]) else None
    return folder
