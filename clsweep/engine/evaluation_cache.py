"""A test batch is not encoded again under edits that have not changed. A run is the same with or without that."""

import hashlib
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from clsweep.backbones.edits import Edit, Prefix, Tokens, is_plain


class EvaluationCache:
    """One test batch's features in one evaluation, by the edits that gave them."""

    def __init__(self, before: "EvaluationCache | None") -> None:
        self._now: dict[Hashable, Tensor] = {}
        self._before = {} if before is None else before._now

    def end(self) -> None:
        self._before = {}

    def find(self, key: Hashable) -> Tensor | None:
        if key in self._before:
            self._now[key] = self._before[key]
        return self._now[key].clone() if key in self._now else None

    def keep(self, key: Hashable, features_BD: Tensor) -> None:
        self._now[key] = features_BD.clone()


def content(edits: Sequence[Edit]) -> Hashable | None:
    """Equal for edits that give equal features. None where that cannot be told, or only by waiting for a GPU."""
    described: list[Hashable] = []
    for edit in edits:
        if not is_plain(edit):
            return None
        values = dict(vars(edit))
        # Other entries of a pool do not matter, unless it is projected as a whole.
        if isinstance(edit, Prefix | Tokens) and edit.chosen_BK is not None and edit.chosen_BK.is_cpu:
            pool = "keys_and_values" if isinstance(edit, Prefix) else "tokens" if edit.kept or edit.read else None
            values |= {pool: values[pool][edit.chosen_BK.unique()]} if pool else {}
        for value in values.values():
            if isinstance(value, Tensor):
                if not value.is_cpu:
                    return None
                raw = value.detach().reshape(-1).contiguous().view(torch.uint8).numpy()
                value = value.dtype, value.shape, hashlib.sha256(raw.data).digest()
            described.append((type(edit).__name__, value))
    return tuple(described)
