"""The integer layer that some of the manual's features were computed with."""

import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from benchmarks.int16.layer import WIDTH, Int16Linear

pytestmark = pytest.mark.skipif(
    not (shutil.which("gcc") and torch.cpu.get_capabilities().get("avx2")), reason="needs gcc and AVX2"
)

ROWS = {
    "noise": lambda weights: torch.randn_like(weights),
    "zeros": lambda weights: torch.zeros_like(weights),
    # These give the largest product that an integer must hold, and the largest sum of blocks.
    "the weights' own": lambda weights: weights * 1e4,
    "four outliers": lambda weights: torch.randn_like(weights) + 1e3 * (torch.arange(weights.shape[1]) % 192 == 0),
}


@pytest.mark.parametrize("kind", ROWS)
@settings(max_examples=10)
@given(rows=st.integers(1, 128), parts=st.integers(1, 2), seed=st.integers(0, 99))
@torch.no_grad()
def test_it_gives_a_linear_layers_outputs_up_to_rounding(kind, rows, parts, seed):
    torch.manual_seed(seed)
    layer = nn.Linear(parts * WIDTH, 128)
    inputs = ROWS[kind](layer.weight)[None, :rows]
    largest = inputs.norm(dim=-1, keepdim=True) * layer.weight.norm(dim=1)
    assert ((Int16Linear(layer)(inputs) - layer(inputs)).abs() <= 2e-4 * largest + 1e-6).all()


def test_a_layer_of_another_width_is_refused():
    with pytest.raises(ValueError, match="ViT-B"):
        Int16Linear(nn.Linear(192, 192))
