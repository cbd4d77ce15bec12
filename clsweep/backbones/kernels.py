"""The backbone's two heavy operations, by the fastest route on each kind of device."""

import platform
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def attend(queries_BHNE: Tensor, keys_BHNE: Tensor, values_BHNE: Tensor) -> Tensor:
    if queries_BHNE.is_cpu and queries_BHNE.dtype == torch.bfloat16:
        # The CPU's fused kernel makes poor use of bf16 units: with its backward pass it takes three times as long.
        scores_BHNN = (queries_BHNE * queries_BHNE.shape[-1] ** -0.5) @ keys_BHNE.transpose(-1, -2)
        return scores_BHNN.softmax(dim=-1) @ values_BHNE
    return F.scaled_dot_product_attention(queries_BHNE, keys_BHNE, values_BHNE)


def pack_linear_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """On x86, lay a frozen model's weights out for oneDNN once, where each plain product would do it again."""
    if platform.machine() != "x86_64" or not torch.backends.mkldnn.is_available():
        return
    if dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _FrozenLinear


class _FrozenLinear(nn.Linear):
    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight)

    @cached_property
    def packed_transpose(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.T.contiguous())

    def forward(self, input: Tensor) -> Tensor:
        return _Product.apply(input, self) if input.is_cpu else super().forward(input)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: _FrozenLinear) -> Tensor:
        ctx.layer = layer
        return torch.ops.mkldnn._linear_pointwise(inputs, layer.packed, layer.bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.mkldnn._linear_pointwise(gradient, ctx.layer.packed_transpose, None, "none", [], ""), None
