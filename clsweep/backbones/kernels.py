"""The backbone's two heavy operations, by the fastest route on each kind of device."""

import platform
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from timm.layers import Mlp
from torch import Tensor, nn

_ON_X86 = platform.machine() == "x86_64"
CPU_HAS_BF16 = any(torch.cpu.get_capabilities().get(units) for units in ("avx512_bf16", "amx_bf16"))


def project(layer: nn.Linear, inputs: Tensor, outputs: slice) -> Tensor:
    """Only some of a layer's outputs."""
    bias = None if layer.bias is None else _upcast(layer.bias[outputs])
    return F.linear(_upcast(inputs), _upcast(layer.weight[outputs]), bias).to(inputs.dtype)


def attend(queries_BHNE: Tensor, keys_BHNE: Tensor, values_BHNE: Tensor) -> Tensor:
    if queries_BHNE.is_cpu and queries_BHNE.dtype == torch.bfloat16:
        # The CPU's fused kernel makes poor use of bf16 units: with its backward pass it takes three times as long.
        keys_BHEN = keys_BHNE.contiguous().transpose(-1, -2)  # left to the product, the copy would transpose them
        scores_BHNN = _product(queries_BHNE * queries_BHNE.shape[-1] ** -0.5, keys_BHEN)
        return _product(scores_BHNN.softmax(dim=-1), values_BHNE)
    return F.scaled_dot_product_attention(queries_BHNE, keys_BHNE, values_BHNE)


def pack_linear_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """On x86, lay a frozen model's weights out for oneDNN once, where each plain product would do it again."""
    # Without AVX-512, torch's own fp32 product is the faster one.
    gains = dtype == torch.bfloat16 or (dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512")
    if gains and _ON_X86 and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _FrozenLinear
            elif type(layer) is Mlp and dtype == torch.bfloat16:
                layer.__class__ = _FrozenMlp


def lacks_units_for(dtype: torch.dtype, inputs: Tensor) -> bool:
    return dtype == torch.bfloat16 and inputs.is_cpu and _ON_X86 and not CPU_HAS_BF16


def _product(left: Tensor, right: Tensor) -> Tensor:
    return (_upcast(left) @ _upcast(right)).to(left.dtype)


def _upcast(tensor: Tensor) -> Tensor:
    """bf16 units add up in fp32 too, so this gives their result. Torch's own stand-in is many times slower."""
    return tensor.float() if lacks_units_for(tensor.dtype, tensor) else tensor


class _Packing:
    """A weight in oneDNN's layouts, each made when first needed."""

    def __init__(self, weight: Tensor) -> None:
        self._weight, self._version = weight.detach(), weight._version

    def is_of(self, weight: Tensor) -> bool:
        return (weight.data_ptr(), weight._version) == (self._weight.data_ptr(), self._version)

    @cached_property
    def plain(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(_upcast(self._weight))

    @cached_property
    def transposed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(_upcast(self._weight).T.contiguous())


#: Kept beside the layers, which could not be copied with them inside.
_packings = WeakKeyDictionary[nn.Module, _Packing]()


class _FrozenLinear(nn.Linear):
    """A user's learner may yet unfreeze, overwrite or copy it."""

    @property
    def is_frozen(self) -> bool:
        return not (self.weight.requires_grad or (self.bias is not None and self.bias.requires_grad))

    @property
    def packing(self) -> _Packing:
        if (packing := _packings.get(self)) is None or not packing.is_of(self.weight):
            packing = _packings[self] = _Packing(self.weight)
        return packing

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and self.is_frozen:
            return _Product.apply(input, self)
        _packings.pop(self, None)  # a fused optimiser's step may leave the weight's version as it is
        return project(self, input, slice(None)) if input.is_cpu else super().forward(input)


class _FrozenMlp(Mlp):
    """Where no gradient needs the widest tensor, bf16 units apply GELU to it before they write it."""

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or not (x.is_cpu and CPU_HAS_BF16 and self._is_as_built and self.fc1.is_frozen):
            return super().forward(x)
        hidden = torch.ops.mkldnn._linear_pointwise(
            x, self.fc1.packing.plain, self.fc1.bias, "gelu", [], self.act.approximate
        )
        return self.drop2(self.fc2(self.norm(self.drop1(hidden))))

    @property
    def _is_as_built(self) -> bool:
        """A user's learner may hook or patch its backbone."""
        return (type(self.fc1), type(self.act)) == (_FrozenLinear, nn.GELU) and not any(
            each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in (self.fc1, self.act)
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: _FrozenLinear) -> Tensor:
        ctx.packing = layer.packing
        return _packed_linear(inputs, ctx.packing.plain, None if layer.bias is None else _upcast(layer.bias))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _packed_linear(gradient, ctx.packing.transposed, None), None


def _packed_linear(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(_upcast(inputs), packed, bias, "none", [], "").to(inputs.dtype)
