"""Changes to one pass of the frozen ViT, as data. `ViT.encode` takes any mix of them.

B batch, P pool size, K chosen entries, L length, D width, R rank. A tensor holds for the whole batch or, with one more
axis in front, has a row for each sample. With `chosen_BK` that axis is a pool instead: it is projected once for the
batch, and each sample gets its K entries, joined.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import torch.nn.functional as F
from torch import Tensor

Layer = Literal["q", "k", "v", "proj", "fc1", "fc2"]


@dataclass(frozen=True, eq=False)
class Tokens:
    """Prompt tokens, L × D, that join a block's input."""

    block: int
    tokens: Tensor
    _: KW_ONLY
    #: Whether they go on through the later blocks. Those that are dropped cost only their keys and values.
    kept: bool = False
    #: Make the feature the mean output of these tokens, in place of the class token's. They are then kept.
    read: bool = False
    chosen_BK: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Prefix:
    """More keys and values, 2 × L × D, for a block's attention."""

    block: int
    keys_and_values: Tensor
    _: KW_ONLY
    chosen_BK: Tensor | None = None


@dataclass(frozen=True, eq=False)
class LowRank:
    """Adds `scale × up @ down` to the weight of one of a block's linear layers (Hu et al., 2022)."""

    block: int
    on: Layer
    #: R × inputs and outputs × R, as in `nn.Linear`.
    down: Tensor
    up: Tensor
    scale: float | Tensor = 1.0

    def __post_init__(self) -> None:
        if self.on not in get_args(Layer):
            raise ValueError(f"LowRank's `on` is one of {', '.join(get_args(Layer))}, not {self.on!r}.")

    def __call__(self, inputs: Tensor) -> Tensor:
        return _linear(_linear(inputs, self.down) * _by_sample(self.scale), self.up)


@dataclass(frozen=True, eq=False)
class Adapter:
    """A bottleneck beside a block's MLP and its norm, whose output is added to the block's (Chen et al., 2022)."""

    block: int
    #: R × D and D × R.
    down: Tensor
    up: Tensor
    scale: float | Tensor = 1.0
    _: KW_ONLY
    down_bias: Tensor | None = None
    up_bias: Tensor | None = None
    activation: Callable[[Tensor], Tensor] = F.relu

    def __call__(self, inputs: Tensor) -> Tensor:
        hidden = self.activation(_linear(inputs, self.down, self.down_bias))
        return _linear(hidden, self.up, self.up_bias) * _by_sample(self.scale)


Edit = Tokens | Prefix | LowRank | Adapter


def _linear(inputs_BND: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In the weight's own precision: a small update would be lost in the backbone's."""
    outputs = inputs_BND.to(weight.dtype) @ weight.mT
    return outputs if bias is None else outputs + bias.unsqueeze(-2)


def _by_sample(scale: float | Tensor) -> float | Tensor:
    return scale.view(-1, 1, 1) if isinstance(scale, Tensor) else scale
