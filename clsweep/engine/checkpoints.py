"""A run's checkpoints: safetensors files that are named by their position and their checksum.

checkpoints/ID/POSITION.SUM.v2.safetensors            the last two
checkpoints/ID/POSITION.SUM.rebuildable.safetensors   what the last can do without: see `twins`
checkpoints/ID/history/SUM                            the earlier part of their history: see `history_log`
"""

import json
import re
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from clsweep.engine.history_log import checksum, read_history
from clsweep.store.files import Record, Store
from clsweep.store.records import FORMAT
from clsweep.store.results import checkpoint_folder

_KEPT = 2
#: A v1 file is one that holds all of its history. A release that knows only those passes the others over.
_CHECKPOINT, _REBUILDABLE = "v[12]", "rebuildable"


class Position(NamedTuple):
    """The next step to take."""

    task: int = 0
    phase: int = 0
    step: int = 0


class Checkpoint(NamedTuple):
    position: Position
    tensors: dict[str, Tensor]
    record: Record


class _File(NamedTuple):
    position: Position
    checksum: str
    path: str

    def read(self, store: Store) -> dict[str, Tensor] | None:
        content = store.read_bytes(self.path)
        return None if content is None or checksum(content) != self.checksum else safetensors.torch.load(content)


def serialize(tensors: dict[str, Tensor]) -> bytes:
    # A copy each, since safetensors refuses tensors that share memory.
    copies = {name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    return safetensors.torch.save(copies, {"format": str(FORMAT)})


def save_checkpoint(
    store: Store,
    run_id: str,
    position: Position,
    tensors: dict[str, Tensor],
    record: Record,
    rebuildable: dict[str, Tensor],
) -> None:
    folder, place = checkpoint_folder(run_id), "-".join(map(str, position))
    as_tensor = torch.frombuffer(bytearray(json.dumps(record).encode()), dtype=torch.uint8)
    for kind, held in ((_REBUILDABLE, rebuildable), ("v2", {**tensors, "record": as_tensor})):
        if held:
            content = serialize(held)
            store.write_bytes(f"{folder}/{place}.{checksum(content)}.{kind}.safetensors", content)
    names = store.names(folder)
    # Later ones are torn, or another driver's; either way they must not push this one out.
    stale = [file for file in _files(folder, names, _CHECKPOINT) if file.position <= position][_KEPT:]
    for file in stale + [file for file in _files(folder, names, _REBUILDABLE) if file.position < position]:
        store.remove(file.path)


def remove_rebuildable(store: Store, run_id: str) -> None:
    folder = checkpoint_folder(run_id)
    for file in _files(folder, store.names(folder), _REBUILDABLE):
        store.remove(file.path)


def latest_checkpoint(store: Store, run_id: str) -> Checkpoint | None:
    """The newest one that is whole."""
    folder = checkpoint_folder(run_id)
    names = store.names(folder)
    for file in _files(folder, names, _CHECKPOINT):
        if (tensors := file.read(store)) is None:
            continue
        record = json.loads(tensors.pop("record").numpy().tobytes())
        if (history := read_history(store, run_id, record["history"])) is not None:
            beside = (each for each in _files(folder, names, _REBUILDABLE) if each.position == file.position)
            tensors |= next(filter(None, (each.read(store) for each in beside)), {})
            return Checkpoint(file.position, tensors, record | {"history": history})
    return None


def _files(folder: str, names: list[str], kind: str) -> list[_File]:
    """The newest first."""
    found = filter(None, (re.fullmatch(rf"(\d+)-(\d+)-(\d+)\.(\w+)\.{kind}\.safetensors", name) for name in names))
    files = (_File(Position(*map(int, name.group(1, 2, 3))), name[4], f"{folder}/{name[0]}") for name in found)
    return sorted(files, reverse=True)
