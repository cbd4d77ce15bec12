"""Every file of a store is read, and checked against whatever checksum names it."""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from clsweep.backbones.settings import Weights
from clsweep.data.manifest import Manifest
from clsweep.errors import StoreError, counted
from clsweep.history import History
from clsweep.store.cache import sha256
from clsweep.store.feature_files import unpacked
from clsweep.store.files import DamagedFile, Record, Store
from clsweep.store.results import Results, history_path, is_whole, model_path
from clsweep.store.sweeps import is_its_wave, is_sound_archive
from clsweep.upkeep.inventory import FOLDERS, Inventory, run_of

_READS_AT_ONCE = 4
#: Histories and models are checked with the result that names them.
_NOT_READ = ("mlflow", "histories", "models", "reruns", "damaged")
_PREPARE = "`clsweep prepare FILE` makes it again from its source, or `clsweep store copy --data` brings it."
_COSTS = {
    "datasets": _PREPARE,
    "backbones": _PREPARE,
    "sources": "The source is read again.",
    "checkpoints": "Its run goes on from an earlier checkpoint, or from its start.",
    "searches": "The search goes on from its last whole decision.",
}


class Fault(NamedTuple):
    path: str
    message: str
    #: What has to be set aside, in this order, so that nothing believes the damage.
    spoils: tuple[str, ...] = ()


@dataclass
class Findings:
    faults: list[Fault] = field(default_factory=list)
    #: What could be checked only in part.
    gaps: list[str] = field(default_factory=list)


def examine(inventory: Inventory, is_thorough: bool = False) -> Findings:
    def confirmed(path: str) -> list[Fault]:
        """A fault counts if it is seen twice: damage in transit passes, and a living sweep replaces results."""
        return list(_faults(inventory.store, path)) and list(_faults(inventory.store, path))

    paths = [path for folder in FOLDERS if folder not in _NOT_READ for path in inventory.within(folder)]
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        findings = Findings(sorted(fault for found in pool.map(confirmed, paths) for fault in found))
    _examine_unchecked_features(inventory, findings, is_thorough)
    return findings


def set_aside(store: Store, faults: list[Fault]) -> list[str]:
    """Gives the files that were set aside."""
    spoilt = [path for path in dict.fromkeys(path for fault in faults for path in fault.spoils) if store.exists(path)]
    for path in spoilt:
        store.set_aside(path)
    return spoilt


def _faults(store: Store, path: str) -> Iterator[Fault]:
    folder = path.partition("/")[0]
    try:
        if path.endswith(".json"):
            yield from _record_faults(store, path, store.read_many([path])[0])
        elif folder in ("features", "checkpoints", "reports") and not _is_sound(path, store.read_bytes(path)):
            yield _damaged(path, "does not match its checksum")
    except (DamagedFile, KeyError, TypeError, AttributeError):
        if store.exists(path):  # a living sweep removes files as it goes
            yield _damaged(path)
    except StoreError as error:  # a newer format or a failing disk, which says nothing against the file
        yield Fault(path, f"could not be checked. {error}")


def _damaged(path: str, fault: str = "is damaged") -> Fault:
    folder = path.partition("/")[0]
    if folder in ("results", "histories", "models", "failures"):
        spoils = (f"results/{run_of(path)}.json",) if folder in ("histories", "models") else ()
        return Fault(path, f"{fault}. It costs the run {run_of(path)}.", (*spoils, path))
    return Fault(path, f"{fault}. {_COSTS.get(folder, 'It costs no run.')}", (path,))


def _is_sound(path: str, content: bytes | None) -> bool:
    if content is None:
        return True
    if path.startswith("features/"):
        return unpacked(content) is not None
    if path.startswith("reports/"):
        return is_sound_archive(content)
    return hashlib.sha256(content).hexdigest()[:16] in path


def _record_faults(store: Store, path: str, record: Record) -> Iterator[Fault]:
    folder = path.partition("/")[0]
    if folder in ("results", "failures") and not is_whole(path, record):
        yield _damaged(path)
    elif folder == "results":
        yield from _run_faults(store, path, record)
    elif folder == "sweeps" and not is_its_wave(path, record):
        yield _damaged(path, "does not match its checksum")
    elif path.endswith("/manifest.json"):
        yield from _prepared_faults(store, prepared_files(path, record))


def _run_faults(store: Store, path: str, result: Record) -> Iterator[Fault]:
    results = Results(store)
    try:
        if not result.keys() >= {"learner", "seconds", "provenance"}:
            yield _damaged(path)
        elif not _agrees(result, *results.histories([result])):
            yield _damaged(path, "has other metrics than its history gives")
    except DamagedFile as error:
        yield _damaged(history_path(result), error.fault)
    try:
        results.model(result)
    except DamagedFile as error:
        yield _damaged(model_path(result), error.fault)


def _agrees(result: Record, history: History) -> bool:
    pairs = ((result["metrics"].get(name), value) for name, value in history.metrics().items())
    return all(stored is None or own is None or math.isclose(stored, own, abs_tol=1e-6) for stored, own in pairs)


def prepared_files(path: str, manifest: Record) -> dict[str, str]:
    """The checksums of the files that the manifest at this path names."""
    if path.startswith("backbones/"):
        weights = Weights.from_record(manifest)
        return {weights.path: weights.sha256}
    data = Manifest.from_record(manifest)
    return {data.path_of(shard): shard.sha256 for own in data.shards.values() for shard in own}


def _prepared_faults(store: Store, files: dict[str, str]) -> Iterator[Fault]:
    present = set(filter(store.exists, files))
    with tempfile.TemporaryDirectory() as scratch:
        for path, checksum in files.items() if present else ():  # a copy may lack the data altogether
            if path not in present:
                yield _damaged(path, "is missing")
                continue
            if not store.is_local:
                store.download(path, Path(scratch, "file"))
            if sha256(store.local_path(path) if store.is_local else Path(scratch, "file")) != checksum:
                yield _damaged(path, "does not match its checksum")


def _examine_unchecked_features(inventory: Inventory, findings: Findings, is_thorough: bool) -> None:
    abouts = inventory.store.read_sound(path for path in inventory.within("features") if path.endswith("/about.json"))
    unchecked = {path.rpartition("/")[0]: about for path, about in abouts.items() if about.get("revision") == 1}
    if not unchecked:
        return
    from clsweep.upkeep.unchecked_features import compare  # it takes torch

    keys = ("dataset.train_per_class", "dataset.test_per_class")
    limits = {None, *(run["settings"].get(key) for run in inventory.runs for key in keys)}
    for folder, about in sorted(unchecked.items()):
        try:
            comparison = compare(inventory.store, folder, about, limits, is_thorough)
        except (StoreError, KeyError, TypeError) as error:
            findings.gaps.append(f"{folder}, from an earlier clsweep, could not be computed again: {error}")
            continue
        if not comparison.agrees:
            readers = sorted(key for key, result in inventory.results.items() if _may_have_read(result, about))
            cost = f"It costs the {counted(len(readers), 'run')} that may have read it: {', '.join(readers) or 'none'}."
            files = sorted(inventory.within(folder), key=lambda path: path.endswith("/about.json"))
            spoils = (*(f"results/{key}.json" for key in readers), *files)
            findings.faults.append(Fault(folder, f"was computed from a damaged cache. {cost}", spoils))
        elif comparison.compared < comparison.images:
            findings.gaps.append(
                f"{folder}, from an earlier clsweep, is right on a sample of {comparison.compared:,} of its"
                f" {comparison.images:,} images. --thorough computes them all again."
            )


def _may_have_read(result: Record, about: Record) -> bool:
    """Results have had their model's checksum for as long as the cache has been checked."""
    settings = result["settings"]
    return (
        "model_sha256" not in result
        and all(result[key] == about[key] for key in ("data_fingerprint", "weights_fingerprint"))
        and (settings["backbone.image_size"], settings["train.precision"]) == (about["image_size"], about["precision"])
    )
