"""A run's checkpoints: safetensors files that are named by their position and their checksum."""

import hashlib
import json
import re
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from clsweep.store.files import Record, Store
from clsweep.store.records import FORMAT
from clsweep.store.results import checkpoint_folder

_KEPT = 2
_NAME = re.compile(rf"(\d+)-(\d+)-(\d+)\.(\w+)\.v{FORMAT}\.safetensors")


class Position(NamedTuple):
    """The next step to take."""

    task: int = 0
    phase: int = 0
    step: int = 0


class Checkpoint(NamedTuple):
    position: Position
    content: bytes

    def state(self) -> tuple[dict[str, Tensor], Record]:
        tensors = safetensors.torch.load(self.content)
        return tensors, json.loads(tensors.pop("record").numpy().tobytes())


def serialize(tensors: dict[str, Tensor]) -> bytes:
    # A copy each, since safetensors refuses tensors that share memory.
    copies = {name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    return safetensors.torch.save(copies, {"format": str(FORMAT)})


def save_checkpoint(store: Store, run_id: str, position: Position, tensors: dict[str, Tensor], record: Record) -> None:
    as_tensor = torch.frombuffer(bytearray(json.dumps(record).encode()), dtype=torch.uint8)
    content, folder = serialize({**tensors, "record": as_tensor}), checkpoint_folder(run_id)
    place = "-".join(map(str, position))
    store.write_bytes(f"{folder}/{place}.{_checksum(content)}.v{FORMAT}.safetensors", content)
    # Later ones are torn, or another driver's; either way they must not push this one out.
    for _, name in [entry for entry in _listed(store, run_id) if entry[0] <= position][_KEPT:]:
        store.remove(f"{folder}/{name[0]}")


def latest_checkpoint(store: Store, run_id: str) -> Checkpoint | None:
    """The newest one that is whole."""
    for position, name in _listed(store, run_id):
        content = store.read_bytes(f"{checkpoint_folder(run_id)}/{name[0]}")
        if content is not None and _checksum(content) == name[4]:
            return Checkpoint(position, content)
    return None


def _listed(store: Store, run_id: str) -> list[tuple[Position, re.Match[str]]]:
    names = filter(None, map(_NAME.fullmatch, store.names(checkpoint_folder(run_id))))
    entries = [(Position(*map(int, name.group(1, 2, 3))), name) for name in names]
    return sorted(entries, key=lambda entry: entry[0], reverse=True)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
