"""Reads pickles of plain values and uint8 arrays without running what they name, not even NumPy."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from clsweep.data.io.files import File, reading


class _DType:
    def __init__(self, code: str | bytes, *_flags: object) -> None:
        if code not in ("u1", b"u1"):
            raise pickle.UnpicklingError(f"it holds an array of {code!r}, not of bytes")

    def __setstate__(self, _state: object) -> None:
        pass


class _Array:
    """Stands in for `ndarray`, which a pickle could fill with pointers of its own choice."""

    values: np.ndarray

    def __init__(self, *_placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, shape, dtype, is_fortran, content = state
        self.values = _from_buffer(content, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(content: bytes, _dtype: _DType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(content, np.uint8).reshape(shape, order=order)


def _array_from_buffer(*arguments: Any) -> _Array:
    array = _Array()
    array.values = _from_buffer(*arguments)
    return array


def _latin1(text: str, _encoding: str) -> bytes:
    return text.encode("latin1")


# The official files come from Python 2. The other names appear when Python 3 has saved them again.
_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _DType,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _array_from_buffer,
    "_codecs.encode": _latin1,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('._core.', '.core.')}.{name}")
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, but may hold only data")
        # A pickle can set attributes on what it is given, so it is given nothing that outlives it.
        return lambda *arguments: stand_in(*arguments)


def read_pickled_dict(file: File) -> dict[str, Any]:
    with reading(file.place):
        loaded = _Unpickler(io.BytesIO(file.read()), encoding="bytes").load()
        return {_text(key): value.values if isinstance(value, _Array) else value for key, value in loaded.items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
