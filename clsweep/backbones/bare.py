"""A frozen block as plain functions. In a small pass, finding and calling modules costs more than their work."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import Attention, LayerNorm, Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, nn

_OF_A_NORM = ("normalized_shape", "weight", "bias", "eps")


def bare(layer: nn.Module) -> Any:
    """It has the layer's attributes and gives its results in evaluation mode, but runs no hook."""
    kind = type(layer)
    parts: dict[str, Any] = vars(layer) | dict(layer.named_parameters(recurse=False))
    parts |= {name: bare(each) for name, each in layer.named_children()}
    if kind in (nn.Identity, nn.Dropout):
        return _unchanged
    if kind in (Block, Attention):
        return SimpleNamespace(**parts)
    if kind is Mlp:
        made: Any = partial(Mlp.forward, SimpleNamespace(**parts))
    elif kind is nn.Linear:
        parts.setdefault("bias", None)
        made = partial(F.linear, weight=parts["weight"], bias=parts["bias"])
    elif kind in (nn.LayerNorm, LayerNorm):
        made = partial(torch.layer_norm, **{name: getattr(layer, name) for name in _OF_A_NORM})
    elif kind is nn.GELU:
        made = partial(F.gelu, approximate=parts["approximate"])
    else:
        return layer
    vars(made).update(parts)
    return made


def _unchanged(inputs: Tensor) -> Tensor:
    return inputs
