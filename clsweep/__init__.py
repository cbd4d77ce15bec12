"""A distributed sweep runner for prompt-based continual learning."""

import importlib
from typing import TYPE_CHECKING

from clsweep.errors import ClsweepError, InputError

if TYPE_CHECKING:
    from clsweep.api import Experiment, load_experiment, load_model, load_runs

__version__ = "0.1.0"
__all__ = ["ClsweepError", "Experiment", "InputError", "load_experiment", "load_model", "load_runs"]


def __getattr__(name: str) -> object:
    """The API is imported on first use, so the command line starts at once and the engine needs none of it."""
    if name not in __all__:
        raise AttributeError(f"module 'clsweep' has no attribute {name!r}")
    return getattr(importlib.import_module("clsweep.api"), name)
