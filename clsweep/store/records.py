"""A record's bytes: JSON with a format number and a checksum, so that a changed value is not taken for the truth.

The checksum is optional, and the shape is checked with or without it. Whatever `decode` gives needs no further check.
"""

import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

from clsweep.settings import digest

FORMAT = 1
Record = dict[str, Any]

_CHECKSUM = "crc32"
_MANIFEST = r"(datasets|backbones)/\w+/manifest\.json"
_SHARDS = [{"file": str, "rows": int, "sha256": str}]
_RUN = {
    **dict.fromkeys(("id", "seed", "split", "validation", "data_fingerprint", "weights_fingerprint"), object),
    "settings": dict.fromkeys(("dataset.name", "scenario.name", "learner.name"), object),
}
#: By path, the fields that no reader can do without. A list stands for any number of its item.
_SHAPES: dict[str, Record] = {
    r"results/.*": {**_RUN, "artifacts": object, "metrics": dict},
    r"failures/.*": {**_RUN, "reason": str, "permanent": bool},
    r"sources/(datasets|backbones)-.*": {"fingerprint": str},
    r"datasets/\w+/manifest\.json": {
        **{"name": str, "fingerprint": str, "side": int, "class_names": list},
        **{"counts": {"train": [int], "test": [int]}, "shards": {"train": _SHARDS, "test": _SHARDS}},
    },
    r"datasets/\w+/copies\.json": {"groups": [[list]]},
    r"datasets/\w+/recut\.json": {"replaces": str | None, "moves": [int]},
    r"backbones/\w+/manifest\.json": {
        **{"fingerprint": str, "sha256": str, "architecture": str, "arguments": dict},
        **{"mean": object, "std": object, "patch_size": int, "width": int, "depth": int},
    },
    r"checkpoints/\w+/paused\.json": {"history": dict, "seconds": int | float},
    r"searches/\w+/decisions/.*": {"decisions": [dict]},
    r"commands/.*": {
        **{"sweep": str, "title": str, "state": str},
        **{"started": int, "updated": int, "run_lists": [str], "runs": dict},
    },
    r"experiments/.*": {"experiment": str, "precision": str},
    r"drivers/.*": {"host": str, "pid": int, "born": int | float, "renewed": int | float, "claims": [str]},
    r"submissions/.*": {"job": str},
    r"reruns/\w+\.json": {"token": str},
}


class NewerFormat(Exception):
    """Its argument is the format's number."""


def encode(path: str, record: Mapping[str, Any]) -> bytes:
    content = _dumps({"format": FORMAT, **record})
    if path.startswith("histories/"):  # its name is its checksum
        return content
    return content[:-1] + _ending(_crc32(content))


def decode(path: str, content: bytes) -> Record | None:
    """None if it is damaged."""
    try:
        record = json.loads(content)
        if (version := int(record["format"])) > FORMAT:
            raise NewerFormat(version)
        is_as_written = _CHECKSUM not in record or _matches(record.pop(_CHECKSUM), content, record)
    except (ValueError, KeyError, TypeError, OverflowError):
        return None
    del record["format"]
    shape = next((shape for pattern, shape in _SHAPES.items() if re.fullmatch(pattern, path)), {})
    return record if is_as_written and _fits(record, shape) and _belongs_at(path, record) else None


def is_named_by_checksum(path: str) -> bool:
    return path.startswith(("histories/", "sweeps/"))


def _matches(checksum: str, content: bytes, record: Record) -> bool:
    """The bytes answer quickly. The values still answer after an editor has laid the file out anew."""
    return checksum == _crc32(content.removesuffix(_ending(checksum)) + b"}") or checksum == _crc32(_dumps(record))


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(key in value and _fits(value[key], shape[key]) for key in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(each, shape[0]) for each in value)
    return isinstance(value, shape)


def _belongs_at(path: str, record: Record) -> bool:
    """So that one sound record cannot stand in for another."""
    folder = path.partition("/")[0]
    if folder in ("results", "failures"):
        return path == f"{folder}/{record['id']}.json"
    if folder == "histories":
        return path.endswith(f"-{digest(record)[:8]}.json")
    if folder == "sweeps":
        return path.endswith(f"/{digest(record)}.json")
    return not re.fullmatch(_MANIFEST, path) or _is_consistent(path, record)


def _is_consistent(path: str, manifest: Record) -> bool:
    kind, fingerprint, _ = path.split("/")
    splits = ("train", "test") if kind == "datasets" else ()
    is_paired = ("domain_names" in manifest) == ("domain_counts" in manifest)
    return (
        manifest["fingerprint"] == fingerprint
        and is_paired
        and all(
            len(manifest["counts"][split]) == len(manifest["class_names"])
            and sum(manifest["counts"][split]) == sum(shard["rows"] for shard in manifest["shards"][split])
            for split in splits
        )
    )


def _dumps(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, allow_nan=False, separators=(",", ":")).encode()


def _crc32(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def _ending(checksum: str) -> bytes:
    return f',"{_CHECKSUM}":"{checksum}"}}'.encode()
