"""Every file of a store is read, and checked against whatever checksum names it."""

import hashlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from clsweep.backbones.settings import Weights
from clsweep.data.manifest import Manifest
from clsweep.errors import StoreError
from clsweep.history import History
from clsweep.maintenance.inventory import Inventory
from clsweep.store.cache import checked_file
from clsweep.store.feature_files import unpack_shard
from clsweep.store.files import DamagedFile, Record, Store
from clsweep.store.layout import FOLDERS, run_of, top_folder
from clsweep.store.results import NO_MODEL, Results, history_path, model_path
from clsweep.store.sweeps import is_sound_archive

_READS_AT_ONCE = 4
#: They are checked with the result that names them.
_PARTS_OF_A_RESULT = ("histories", "models")


class Fault(NamedTuple):
    path: str
    message: str
    #: In this order, so that nothing believes the damage.
    to_set_aside: tuple[str, ...] = ()


@dataclass
class Findings:
    faults: list[Fault] = field(default_factory=list)
    #: What could be checked only in part.
    gaps: list[str] = field(default_factory=list)


def verify(inventory: Inventory, is_thorough: bool = False) -> Findings:
    def confirmed(path: str) -> list[Fault]:
        """A fault counts if it is seen twice: damage in transit passes, and a living sweep replaces results."""
        return list(_faults(inventory.store, path)) and list(_faults(inventory.store, path))

    folders = (name for name, folder in FOLDERS.items() if folder.damage and name not in _PARTS_OF_A_RESULT)
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        found = pool.map(confirmed, inventory.within(*folders))
        findings = Findings(sorted(fault for faults in found for fault in faults))
    abouts = inventory.store.read_valid(path for path in inventory.within("features") if path.endswith("/about.json"))
    if old := {path.rpartition("/")[0]: about for path, about in abouts.items() if about.get("revision") == 1}:
        from clsweep.store.migrations.features import verify_old_features  # it takes torch

        verify_old_features(inventory, old, findings, is_thorough)
    return findings


def set_aside(store: Store, faults: list[Fault]) -> list[str]:
    """Gives the files that were set aside."""
    paths = list(filter(store.exists, dict.fromkeys(path for fault in faults for path in fault.to_set_aside)))
    for path in paths:
        store.set_aside(path)
    return paths


def _faults(store: Store, path: str) -> Iterator[Fault]:
    folder = top_folder(path)
    try:
        if path.endswith(".json"):
            [record] = store.read_many([path])
            if folder == "results":
                yield from _run_faults(store, path, record)
            elif path.endswith("/manifest.json"):
                yield from _prepared_faults(store, prepared_files(path, record))
        elif folder in ("features", "checkpoints", "reports") and not _is_sound(path, store.read_bytes(path)):
            yield _damaged(path, "does not match its checksum")
    except (DamagedFile, KeyError, TypeError, AttributeError):
        if store.exists(path):  # a living sweep removes files as it goes
            yield _damaged(path)
    except StoreError as error:  # a newer format or a failing disk, which says nothing against the file
        yield Fault(path, f"could not be checked. {error}")


def _damaged(path: str, fault: str = "is damaged") -> Fault:
    folder, run_id = top_folder(path), run_of(path)
    result = (f"results/{run_id}.json",) if folder in _PARTS_OF_A_RESULT else ()
    return Fault(path, f"{fault}. {str(FOLDERS[folder].damage).format(run=run_id)}", (*result, path))


def _is_sound(path: str, content: bytes | None) -> bool:
    if content is None:
        return True
    if path.startswith("features/"):
        return unpack_shard(content) is not None
    if path.startswith("reports/"):
        return is_sound_archive(content)
    return hashlib.sha256(content).hexdigest()[:16] in path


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
        if not result.get(NO_MODEL):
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
    for path, checksum in files.items() if any(map(store.exists, files)) else ():  # a copy may lack them all
        try:
            with checked_file(store, path, checksum):
                pass
        except DamagedFile as error:
            yield _damaged(path, error.fault)
