"""A frozen linear layer on `product.c`. N rows, K inputs, M outputs, P products, T tiles."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

# As in `product.c`.
CUTS, PRODUCTS, ROWS, COLUMNS, DEPTH = 4, 49, 6, 16, 192
WIDTH = CUTS * DEPTH
_FLAGS = ["-O3", "-mavx2", "-mfma", "-fopenmp-simd", "-ffinite-math-only", "-fno-math-errno", "-shared", "-fPIC"]


def _twice(signs: list[list[int]]) -> Tensor:
    once = torch.tensor(signs, dtype=torch.int16).view(7, 2, 2)
    return torch.kron(once, once)


# Strassen (1969). For each product, the sign of each block of the inputs, of the weights (K × M) and of the outputs.
_INPUTS = _twice([[1, 0, 0, 1], [0, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0], [-1, 0, 1, 0], [0, 1, 0, -1]])
_WEIGHTS = _twice([[1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, -1], [-1, 0, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]])
_OUTPUTS = _twice([[1, 0, 0, 1], [0, 0, 1, -1], [0, 1, 0, 1], [1, 0, 1, 0], [-1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]])


class Int16Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        if layer.in_features % WIDTH or layer.out_features % (CUTS * COLUMNS) or layer.bias is None:
            raise ValueError(f"{layer} is not one of ViT-B's layers.")
        self.weight, self.bias, self.in_features = layer.weight, layer.bias, layer.in_features
        self.input_terms, self.output_terms = _terms(_INPUTS), _terms(_OUTPUTS)
        self.parts = [_weight_sums(part_MK) for part_MK in layer.weight.detach().split(WIDTH, dim=1)]

    def forward(self, inputs: Tensor) -> Tensor:
        inputs_NK, columns = inputs.flatten(0, -2).contiguous(), len(self.weight)
        tiles = -(-len(inputs_NK) // (CUTS * ROWS))
        outputs_NM = torch.empty(tiles * CUTS * ROWS, columns)
        sums, start = torch.empty(tiles, PRODUCTS, ROWS, DEPTH, dtype=torch.int16), (self.bias, 0)
        for part_NK, weights in zip(inputs_NK.split(WIDTH, dim=1), self.parts, strict=True):
            whole_NK, steps_N = _rounded(part_NK, len(outputs_NM))
            _call("sum_blocks", whole_NK, tiles, self.input_terms, sums)
            _call("multiply", sums, steps_N, tiles, *weights, columns, self.output_terms, *start, outputs_NM)
            start = outputs_NM, columns
        return outputs_NM[: len(inputs_NK)].unflatten(0, inputs.shape[:-1])


def use_int16(blocks: nn.Module) -> None:
    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            blocks.set_submodule(name, Int16Linear(layer))


def _weight_sums(weight_MK: Tensor) -> tuple[Tensor, Tensor]:
    whole_MK, steps_M = _rounded(weight_MK, len(weight_MK))
    blocks = whole_MK.view(-1, CUTS, COLUMNS, CUTS, DEPTH // 2, 2).float()
    return torch.einsum("pkm,tmckde->tpdce", _WEIGHTS.float(), blocks).short().contiguous(), steps_M


def _terms(signs: Tensor) -> Tensor:
    signs = signs.flatten(1)
    blocks = signs.abs().argsort(descending=True, stable=True)[:, : CUTS + 1]
    return torch.stack([blocks.short(), signs.gather(1, blocks)], dim=-1)


def _rounded(values_NK: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Filled up with zeros to that many rows."""
    whole_NK, steps_N = torch.empty(rows, WIDTH, dtype=torch.int16), torch.zeros(rows)
    whole_NK[len(values_NK) :] = 0
    _call("round_rows", values_NK, len(values_NK), values_NK.stride(0), whole_NK, steps_N)
    return whole_NK, steps_N


def _call(name: str, *arguments: Tensor | int) -> None:
    getattr(_library(), name)(
        *(ctypes.c_void_p(each.data_ptr()) if isinstance(each, Tensor) else ctypes.c_long(each) for each in arguments)
    )


@cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/product.so"
        subprocess.run(["gcc", *_FLAGS, Path(__file__).with_name("product.c"), "-o", built], check=True)
        return ctypes.CDLL(built)
