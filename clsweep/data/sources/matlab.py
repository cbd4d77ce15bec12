"""The annotations that some data sets are published with, in MATLAB's format."""

import io
from typing import Any

import numpy as np

from clsweep.data.sources.files import File, reading
from clsweep.errors import InputError


def matlab_rows(file: File, variable: str, *fields: str) -> list[Any]:
    """The entries of an array, or with `fields`, a tuple of those for each entry."""
    from scipy.io import loadmat  # slow to import, and few data sets need it

    with reading(file.place):
        found = loadmat(io.BytesIO(file.read()), squeeze_me=True)
    if variable not in found:
        raise InputError(f"{file.place} holds no {variable}, so it is not the official file.")
    entries = np.atleast_1d(found[variable])
    if lacking := [name for name in fields if name not in (entries.dtype.names or ())]:
        raise InputError(f"The {variable} in {file.place} have no {lacking[0]}, so it is not the official file.")
    return list(zip(*(entries[name].tolist() for name in fields), strict=True)) if fields else list(entries.tolist())
