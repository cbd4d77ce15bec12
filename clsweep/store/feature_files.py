"""A shard of frozen features: a safetensors file that carries its own checksum. N images, D width."""

import zlib
from contextlib import suppress

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError


def pack_shard(features_ND: np.ndarray) -> bytes:
    return safetensors.numpy.save({"features": features_ND, "crc32": np.array([zlib.crc32(features_ND.tobytes())])})


def unpack_shard(content: bytes | None) -> np.ndarray | None:
    """None if the file is missing or damaged."""
    with suppress(SafetensorError, KeyError):
        arrays = safetensors.numpy.load(content or b"")
        if arrays["crc32"].item() == zlib.crc32(arrays["features"].tobytes()):
            return arrays["features"]
    return None
