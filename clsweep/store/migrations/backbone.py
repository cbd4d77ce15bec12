"""A stored model predicts with the very code that trained it, which may call the ViT as the first release did."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from clsweep.backbones.block import as_prefix
from clsweep.backbones.edits import Edit, Prefix, Tokens
from clsweep.backbones.vit import ViT

if TYPE_CHECKING:
    from clsweep.engine.train import ModelContext


class _FirstViT(ViT):
    def encode(
        self,
        tokens_BND: Tensor,
        edits: Iterable[Edit] | Mapping[int, Tensor] | None = None,
        prompts_BLD: Tensor | None = None,
        *,
        prefixes: Mapping[int, Tensor] | None = None,
        start: int = 0,
    ) -> Tensor:
        if isinstance(edits, Mapping):
            edits, prefixes = None, edits
        old: list[Edit] = [] if prompts_BLD is None else [Tokens(0, prompts_BLD, read=True)]
        old += (Prefix(block, prefix) for block, prefix in (prefixes or {}).items() if prefix is not None)
        old = [each for each in old if each.block in range(self.depth)]  # a prefix for no block did nothing
        return super().encode(tokens_BND, [*old, *(edits or ())], start=start)

    def as_prefix(self, block_index: int, prompts_LD: Tensor) -> Tensor:
        return as_prefix(self.model.blocks[block_index], prompts_LD.to(self.dtype))


_FirstViT.__name__ = ViT.__name__  # a saved learner that holds its backbone names it by its class


def for_stored_code(model: "ModelContext") -> "ModelContext":
    """Its ViT shares the weights, and takes the old arguments too."""
    if (vit := copy.copy(model.setup.vit)) is not None:
        vit.__class__ = _FirstViT
    return replace(model, setup=replace(model.setup, vit=vit))
