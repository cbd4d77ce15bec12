"""A source becomes Parquet shards in the store."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clsweep.data.copies import Copies, CopyFinder
from clsweep.data.decode.images import decode_all
from clsweep.data.decode.levels import DEPTHS, Levels, Span
from clsweep.data.decode.statistics import ImageStatistics
from clsweep.data.io.workspace import ProgressCallback, Workspace, open_workspace, writing_scratch
from clsweep.data.manifest import Manifest, Shard
from clsweep.data.notes import note_twin_classes
from clsweep.data.raw import RawDataset
from clsweep.data.recut import Cut
from clsweep.data.settings import DatasetSettings, FromFiles, OwnImages
from clsweep.errors import InputError
from clsweep.store.cache import sha256
from clsweep.store.files import Store, redact
from clsweep.store.origins import Reading
from clsweep.store.sources import SourceRecord

#: A row group is all that is held in memory at once.
GROUP_BYTES = 4 << 20
GROUPS_PER_SHARD = 32

_STEPS = {"train": "Reading training images", "test": "Reading test images"}


class Written(NamedTuple):
    manifest: Manifest
    copies: Copies
    cut: Cut


def prepare_dataset(store: Store, settings: DatasetSettings, progress: ProgressCallback = lambda *_: None) -> Manifest:
    """Read the source and write every shard, whatever the store holds already; so this also mends a damaged one."""
    settings.check()
    with open_workspace(progress) as workspace:
        # The shards wait on disk, because their folder in the store is named after all of their content.
        try:
            manifest, copies, cut = write_dataset(read_source(settings, workspace), settings, workspace)
        except InputError as error:
            # What was left out may well be the cause.
            notes = "".join(f"\nNote: {note}" for note in workspace.notes)
            raise InputError(f"{_describe(settings)}: {error}{notes}") from None
        shards = [shard for listed in manifest.shards.values() for shard in listed]
        for done, shard in enumerate(shards, 1):
            store.upload(workspace.folder / shard.file, manifest.path_of(shard))
            progress("Storing shards", done, len(shards))
    copies.write(store, manifest)
    if cut.moves or copies.tested_after_training:
        cut.write(store, manifest)
    manifest.publish(store, settings, workspace.notes)
    return manifest


def read_source(settings: DatasetSettings, workspace: Workspace) -> RawDataset:
    workspace.notes.reading = Reading(settings.as_source().look().stamps)
    return settings.read_source(workspace)


def identify_dataset(
    settings: DatasetSettings, candidates: list[Manifest] | None, otherwise: str, announce: Callable[[], None]
) -> SourceRecord:
    """The fingerprint that a source would get, with nothing written to the store.

    It is `otherwise` if the labels show that it is none of `candidates`. No image is then decoded.
    """
    with open_workspace(lambda *_: None) as workspace:
        dataset = read_source(settings, workspace)
        if candidates is not None and not any(_could_be(each, dataset, settings) for each in candidates):
            return workspace.notes.pointer_to(otherwise)
        announce()
        return workspace.notes.pointer_to(write_dataset(dataset, settings, workspace).manifest.fingerprint)


def _could_be(manifest: Manifest, dataset: RawDataset, settings: DatasetSettings) -> bool:
    listed = Counter([*dataset.train.classes, *(dataset.test.classes if dataset.test else ())])
    totals = map(sum, zip(*manifest.counts.values(), strict=True))
    stored = Counter(dict(zip(manifest.class_names, totals, strict=True)))
    may_skip = isinstance(settings, FromFiles) and settings.skip_unreadable
    return manifest.side == settings.stored_side() and (stored <= listed if may_skip else stored == listed)


def _describe(settings: DatasetSettings) -> str:
    if settings.source is not None:
        return f"dataset.source {redact(settings.source)}"
    if settings.download and not settings.further_downloads:
        return f"{settings.name} from {redact(settings.download.url)}"
    return settings.name


def write_dataset(dataset: RawDataset, settings: DatasetSettings, workspace: Workspace) -> Written:
    """Write the shards into the workspace.

    One pass is enough, unless it finds images to skip, deep images that need one scale, or parted copies.
    """
    notes, given = workspace.notes, _given_levels(settings)
    manifest, statistics, copy_finder = _write_shards(dataset, settings, given, workspace)
    levels = given or statistics.levels()
    if statistics.failures:
        if not (isinstance(settings, FromFiles) and settings.skip_unreadable):
            raise statistics.refusal()
        statistics.note_skipped(notes)
        dataset = dataset.without(statistics.failures)
    if statistics.failures or not (given or statistics.had_one_scale):
        manifest, statistics, copy_finder = _write_shards(dataset, settings, levels, workspace)
    cut = Cut()
    if not statistics.failures and (moves := dataset.moves_to_unite(copy_finder.equal_rows())):
        cut, notes.supersedes = Cut(manifest.fingerprint, moves), manifest.fingerprint
        notes.append(
            f"{sum(map(len, copy_finder.equal_rows())):,} of its images have the same pixels as another. Such copies"
            " stay on one side of the cut, and count as one when each class needs a training image and a test image."
        )
        manifest, statistics, copy_finder = _write_shards(dataset.with_moved(moves), settings, levels, workspace)
    if statistics.failures:
        raise statistics.refusal()
    if not given:
        statistics.note_levels(notes)
    elif not statistics.levels():
        notes.append("dataset.white_level has no effect, as no image is grey with 16 or 32 bits. Remove it.")
    statistics.note_darkness(notes)
    note_twin_classes(manifest.class_names, notes)
    manifest = replace(manifest, levels={depth: list(levels[depth]) for depth in statistics.levels()})
    return Written(manifest, copy_finder.copies(), cut)


def _given_levels(settings: DatasetSettings) -> Levels:
    if isinstance(settings, OwnImages) and settings.white_level is not None:
        return dict.fromkeys(DEPTHS, Span(settings.black_level or 0, settings.white_level))
    return {}


def _write_shards(
    dataset: RawDataset, settings: DatasetSettings, levels: Levels, workspace: Workspace
) -> tuple[Manifest, ImageStatistics, CopyFinder]:
    names, side, statistics = dataset.class_names(), settings.stored_side(), ImageStatistics()
    domains, copy_finder = dataset.domain_names(), CopyFinder()
    fingerprint = hashlib.sha256(json.dumps(names).encode())
    counts: dict[str, list[int]] = {}
    domain_counts: dict[str, list[list[int]]] = {}
    shards: dict[str, list[Shard]] = {}
    for split, rows in dataset.splits().items():
        sizes, columns = Counter(rows.classes), {"label": _numbered(rows.classes, names)}
        counts[split] = [sizes[name] for name in names]
        fingerprint.update(json.dumps(columns["label"]).encode())
        if domains:
            columns["domain"], pairs = (
                _numbered(rows.domains, domains),
                Counter(zip(rows.domains, rows.classes, strict=True)),
            )
            domain_counts[split] = [[pairs[domain, name] for name in names] for domain in domains]
            fingerprint.update(json.dumps([domains, columns["domain"]]).encode())
        with closing(decode_all(rows.pictures(), side, levels)) as images:
            report = partial(workspace.progress, _STEPS[split])
            groups = _row_groups(statistics.watch(images), columns, side, fingerprint.update, report)
            shards[split] = list(_write_split(copy_finder.watch(split, groups), split, workspace.folder))
    manifest = Manifest(settings.name, fingerprint.hexdigest()[:16], side, names, counts, shards)
    return replace(manifest, domain_names=domains, domain_counts=domain_counts), statistics, copy_finder


def _numbered(names: Sequence[str], order: list[str]) -> list[int]:
    number_of = {name: number for number, name in enumerate(order)}
    return [number_of[name] for name in names]


def _row_groups(
    images: Iterator[np.ndarray],
    columns: dict[str, list[int]],
    side: int,
    add_to_hash: Callable[[bytes], None],
    report: Callable[[int, int], None],
) -> Iterator[pa.Table]:
    schema = pa.schema([("pixels", pa.binary()), *((name, pa.int64()) for name in columns)])
    group_rows, total = max(1, GROUP_BYTES // (side * side * 3)), len(columns["label"])
    report(0, total)
    for start in range(0, total, group_rows):
        pixels = [image.tobytes() for image in itertools.islice(images, group_rows)]
        for image in pixels:
            add_to_hash(image)
        yield pa.table([pixels, *(values[start : start + group_rows] for values in columns.values())], schema=schema)
        report(start + len(pixels), total)


def _write_split(groups: Iterator[pa.Table], split: str, folder: Path) -> Iterator[Shard]:
    for number, first in enumerate(groups):
        path, rows = folder / f"{split}-{number:05}.parquet", 0
        with (
            writing_scratch(),
            pq.ParquetWriter(
                path, first.schema, compression="zstd", use_dictionary=False, write_statistics=False
            ) as writer,
        ):
            for group in itertools.chain([first], itertools.islice(groups, GROUPS_PER_SHARD - 1)):
                writer.write_table(group)
                rows += group.num_rows
        yield Shard(path.name, rows, sha256(path))
