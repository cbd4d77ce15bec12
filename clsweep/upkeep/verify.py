"""Every file of a store is read, and checked against whatever checksum names it."""

import hashlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import safetensors

from clsweep.errors import StoreError
from clsweep.settings import digest
from clsweep.store.cache import sha256
from clsweep.store.feature_files import unpacked
from clsweep.store.files import Record
from clsweep.upkeep.inventory import FOLDERS, Inventory, run_of

_READS_AT_ONCE = 4
_IS_REMADE = "Delete it, and it is made again when it is needed."


class Fault(NamedTuple):
    path: str
    message: str


def faults(inventory: Inventory) -> list[Fault]:
    paths = [path for folder in FOLDERS if folder != "mlflow" for path in inventory.within(folder)]
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        return sorted(
            fault for found in pool.map(lambda path: list(_faults(inventory, path)), paths) for fault in found
        )


def _faults(inventory: Inventory, path: str) -> Iterator[Fault]:
    store, folder = inventory.store, path.partition("/")[0]
    retrain = f"Delete results/{run_of(path)}.json, and `run` trains it again."
    try:
        if path.endswith(".json") and (record := store.read(path)) is not None:
            if folder == "histories" and digest(record)[:8] not in path:
                yield Fault(path, f"does not match its checksum. {retrain}")
            elif folder == "results":
                own = f"histories/{record['artifacts']}.json", f"models/{record['artifacts']}.safetensors"
                yield from (Fault(each, f"is missing. {retrain}") for each in own if not store.exists(each))
            elif path.endswith("/manifest.json"):
                yield from _prepared_faults(inventory, path.rpartition("/")[0], record)
        elif (
            path.endswith(".safetensors") and folder != "backbones" and (content := store.read_bytes(path)) is not None
        ):
            if folder == "models":
                safetensors.deserialize(content)
            elif folder == "features" and unpacked(content) is None:
                yield Fault(path, "does not match its checksum. It is computed again when it is needed.")
            elif folder == "checkpoints" and hashlib.sha256(content).hexdigest()[:16] not in path:
                yield Fault(path, "does not match its checksum. The run goes on from an earlier checkpoint.")
    except StoreError as error:
        said = str(error).removeprefix(f"{store}/{path} ")
        yield Fault(path, f"is damaged. {retrain}" if folder == "histories" and "is damaged" in said else said)
    except (KeyError, TypeError, safetensors.SafetensorError):
        yield Fault(path, f"is damaged. {retrain if folder in ('models', 'results') else _IS_REMADE}")


def _prepared_faults(inventory: Inventory, folder: str, manifest: Record) -> Iterator[Fault]:
    if "shards" in manifest:
        files = {f"{folder}/{shard['file']}": shard["sha256"] for own in manifest["shards"].values() for shard in own}
    else:
        files = {f"{folder}/{manifest['sha256'][:16]}.safetensors": manifest["sha256"]}
    if not files.keys() & inventory.sizes.keys():
        return  # a copy without the data
    mend = f"Delete {folder}, and it is prepared again from its source."
    with tempfile.TemporaryDirectory() as scratch:
        for path, checksum in files.items():
            if path not in inventory.sizes:
                yield Fault(path, f"is missing. {mend}")
                continue
            if not inventory.store.is_local:
                inventory.store.download(path, Path(scratch, "file"))
            if (
                sha256(inventory.store.local_path(path) if inventory.store.is_local else Path(scratch, "file"))
                != checksum
            ):
                yield Fault(path, f"does not match its checksum. {mend}")
