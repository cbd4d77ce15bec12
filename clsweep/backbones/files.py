"""A file or a folder of weights becomes tensors by dotted name. Nothing that a pickle names is ever imported or run."""

import json
import pickle
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import load_file
from torch import Tensor
from torch._weights_only_unpickler import get_globals_in_pkl

from clsweep.backbones.settings import model_folder
from clsweep.errors import InputError

Tensors = dict[str, Tensor]
#: Gives one of a model's files by name, or raises `Missing`.
Fetch = Callable[[str], Path]

#: In `transformers`' own order of preference.
USUAL_NAMES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
#: Levels that compiling, sharding, activation checkpointing or pickling a whole module put anywhere in a name.
_WRAPPERS = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_modules", "_parameters", "_buffers"}
#: Before torch 1.6, a file began with a magic number, a version, the machine's traits and then the object.
_LEGACY_PICKLES = 4


class Missing(InputError):
    pass


def in_folder(folder: Path) -> Fetch:
    folder = model_folder(folder)

    def fetch(name: str) -> Path:
        path = folder / name
        if path.is_symlink() and not path.exists():
            raise InputError(f"{path} is a link to {path.readlink()}, which does not exist")
        if not path.exists():
            raise Missing(f"there is no {name} in {folder}")
        return path

    return fetch


def on_hub(repository: str) -> Fetch:
    def fetch(name: str) -> Path:
        try:
            return Path(hf_hub_download(repository, name))
        except EntryNotFoundError:  # also what the client raises when it is offline
            raise Missing(f"{name} of {repository} could not be downloaded. A local folder needs no download") from None

    return fetch


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path.name} is not a JSON object: {error}") from None


def read_model(fetch: Fetch) -> Tensors:
    """The weights of a folder or a repository, under one of their usual names."""
    absences = []
    for name in USUAL_NAMES:
        try:
            path = fetch(name)
        except Missing as absence:
            absences.append(absence)
        else:
            return _read_shards(path, fetch) if name.endswith(".json") else _read_file(path)
    others = f"Nor was {USUAL_NAMES[2]}, or an index of shards, found. `backbone.weights` takes a file of any name"
    raise InputError(f"{absences[0]}. {others}")


def read_path(path: Path) -> Tensors:
    if path.is_dir():
        return read_model(in_folder(path))
    return _read_shards(path, in_folder(path.parent)) if path.suffix == ".json" else _read_file(path)


def _read_shards(index: Path, fetch: Fetch) -> Tensors:
    tensors: Tensors = {}
    for name in dict.fromkeys(read_json(index)["weight_map"].values()):
        shard = _read_file(fetch(name))
        if twice := shard.keys() & tensors.keys():
            raise InputError(f"{min(twice)} is in {name} and in another shard")
        tensors |= shard
    return tensors


def _read_file(path: Path) -> Tensors:
    """The first bytes tell the format, because a hub cache's blobs have no suffix."""
    with path.open("rb") as file:
        start = file.read(32)
    if start[8:9] == b"{":
        content = load_file(path)
    elif start.startswith(b"PK"):
        content = _read_archive(path)
    elif start.startswith(pickle.PROTO):
        content = _read_torch(path, is_archive=False)
    elif start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path.name} is a Git LFS pointer. `git lfs pull` fetches the weights")
    else:
        raise InputError(f"{path.name} is {'not a safetensors, PyTorch or .npz file' if start else 'empty'}")
    return {".".join(name): tensor.detach() for name, tensor in _flattened(content)}


def _read_archive(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path.name} is cut short or damaged")
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if any(member.endswith("/constants.pkl") for member in members):
        raise InputError(f"{path.name} is a TorchScript program, which is never run. Save its `state_dict()`")
    if any(member.endswith("/data.pkl") for member in members):
        return _read_torch(path, is_archive=True)
    if not all(member.endswith(".npy") for member in members):
        raise InputError(f"{path.name} is a zip file of other files. Unpack it")
    with np.load(path, allow_pickle=False) as arrays:
        floats = ((name, array) for name, array in arrays.items() if array.dtype.kind == "f")
        return {name.replace("/", "."): torch.from_numpy(array) for name, array in floats}


def _read_torch(path: Path, is_archive: bool) -> Any:
    """torch's weights-only loader, with a stand-in for each class and function that it would refuse."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if is_archive:
                names = set(torch.serialization.get_unsafe_globals_in_checkpoint(file))
            else:
                names = {name for _ in range(_LEGACY_PICKLES) for name in get_globals_in_pkl(file)}
            file.seek(0)
            stand_ins: list[Any] = [(_Sequence if name == "collections.deque" else _Record, name) for name in names]
            with torch.serialization.safe_globals(stand_ins):
                return torch.load(file, "cpu", weights_only=True)
    except (pickle.UnpicklingError, TypeError) as error:  # torch's own message advises running the pickle
        asked = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it asks for {asked[1]}" if asked else "torch's weights-only loader cannot read it"
        advice = "Save the `state_dict()` alone, with safetensors or with the defaults of `torch.save`"
        raise InputError(f"{path.name} is a pickle, which is never run, and {cause}. {advice}") from None


class _Record:
    """Stands in for a script's arguments, a NumPy scalar and the like. It keeps items and attributes as plain data."""

    def __new__(cls, *_arguments: object) -> Any:
        # Of the few types whose items the loader will set, only this one is also asked to set its own state.
        record: Any = Counter()
        record.__setstate__ = lambda state: dict.update(record, state if isinstance(state, dict) else {})
        return record


class _Sequence:
    def __new__(cls, *_arguments: object) -> Any:
        return []


def _flattened(
    content: Any, name: tuple[str, ...] = (), above: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    if isinstance(content, Tensor):
        yield name, content
    elif isinstance(content, dict | list | tuple) and id(content) not in above:  # a configuration may know its parent
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            levels = (level for level in str(key).split(".") if level not in _WRAPPERS)
            yield from _flattened(value, (*name, *levels), (*above, id(content)))
