"""Checks of what a learner hands back. A mistake must fail that member, not the loop that all of them share."""

import json
from typing import Any

import torch
from torch import Tensor

from clsweep.learners.base import Phase


def check_phase(phase: Phase, images: int) -> None:
    if not isinstance(phase, Phase) or not isinstance(phase.name, str):
        raise TypeError(f"`declare_phases` and `complete_phase` must give Phase objects with names, not {phase!r}.")
    for name, count in (("epochs", phase.epochs), ("batch_size", phase.batch_size)):
        if count is not None and not (hasattr(count, "__index__") and count >= 0):
            raise ValueError(f"A phase's {name} must be a whole number that is not negative, not {count!r}.")
    if phase.rows is not None:
        checked_rows(phase.rows, "A phase's rows", images, at_least=0)


def checked_rows(rows: Tensor, what: str, images: int, at_least: int) -> Tensor:
    is_list = isinstance(rows, Tensor) and rows.is_cpu and rows.ndim == 1
    if not is_list or (len(rows) and rows.dtype not in (torch.int64, torch.int32)):
        raise TypeError(f"{what} must be a tensor of whole numbers with one axis, on the CPU.")
    if len(rows) < at_least:
        raise ValueError(f"{what} has {len(rows)} rows, and needs {at_least}.")
    if ((rows < -images) | (rows >= images)).any():
        raise ValueError(f"{what} names a row beyond the {images:,} training images.")
    return rows.clone()


def checked_notes(notes: dict[str, Any]) -> dict[str, Any]:
    """A copy, as the store will hold it."""
    try:
        return dict(json.loads(json.dumps(notes)))
    except (TypeError, ValueError) as error:
        raise TypeError(f"`notes` must return a dictionary of numbers or lists of numbers: {error}.") from None
