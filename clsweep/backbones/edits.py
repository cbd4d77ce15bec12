"""Changes to one pass of the frozen ViT, as data. `ViT.encode` takes any mix of them.

B batch, P pool size, K chosen entries, L length, D width, R rank. A tensor holds for the whole batch or, with one more
axis in front, has a row for each sample. With `chosen_BK` that axis is a pool instead: it is projected once for the
batch, and each sample gets its K entries, joined.
"""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Literal, TypeVar, get_args

import torch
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
        return _linear(_scaled(_linear(inputs, self.down), self.scale), self.up)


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
        return _scaled(_linear(hidden, self.up, self.up_bias), self.scale)


Edit = Tokens | Prefix | LowRank | Adapter

E = TypeVar("E", bound=Edit)

#: By field, the axes of a tensor that holds for the whole batch.
AXES = {"tokens": 2, "keys_and_values": 3, "down": 2, "up": 2, "down_bias": 1, "up_bias": 1, "scale": 0}


def checked_edits(edits: Iterable[Edit]) -> list[Edit]:
    edits = list(edits)
    if not all(isinstance(each, Edit) for each in edits):
        raise TypeError("`encode` takes a list of edits, such as Tokens and Prefix.")
    return edits


def tensors_of(edits: Iterable[Edit]) -> list[Tensor]:
    return [each for edit in edits for each in vars(edit).values() if isinstance(each, Tensor)]


def map_tensors(function: Callable[[Tensor], Tensor], edit: E) -> E:
    """A copy of the edit, with the function applied to each of its tensors."""
    made = object.__new__(type(edit))
    vars(made).update({name: function(each) if isinstance(each, Tensor) else each for name, each in vars(edit).items()})
    return made


def is_plain(edit: Edit) -> bool:
    """Whether its fields say all that it does. A subclass, or an activation that is not torch's, may hold more."""
    if isinstance(edit.block, Tensor):  # only its shape would be compared
        return False
    if type(edit) is not Adapter:
        return type(edit) in (Tokens, Prefix, LowRank)
    function = edit.activation
    return isinstance(function, FunctionType | BuiltinFunctionType) and str(function.__module__).startswith("torch")


def _linear(inputs_BND: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In the weight's own precision: a small update would be lost in the backbone's."""
    inputs_BND = inputs_BND.to(weight.dtype)
    outputs_BND = _by_sample(torch.matmul, inputs_BND, weight.mT)
    return outputs_BND if bias is None else _by_sample(torch.add, outputs_BND, bias.unsqueeze(-2))


def _scaled(outputs_BND: Tensor, scale: float | Tensor) -> Tensor:
    if isinstance(scale, Tensor):
        return _by_sample(torch.mul, outputs_BND, scale.reshape(*(scale.shape[:2] or [1]), 1, 1))
    return outputs_BND * scale


def _by_sample(operation: Callable[[Tensor, Tensor], Tensor], inputs_BND: Tensor, matrices: Tensor) -> Tensor:
    """Behind the two axes that a stacked pass has in front, each matrix holds for a run of samples."""
    if matrices.ndim < 4:
        return operation(inputs_BND, matrices)
    matrices = matrices.flatten(0, 1)
    if inputs_BND.ndim < 3 or len(inputs_BND) == 1:  # prompts that the batch shares
        return operation(inputs_BND, matrices)
    grouped = inputs_BND.unflatten(0, (len(matrices), -1)).flatten(1, 2)
    return operation(grouped, matrices).view(*inputs_BND.shape[:2], -1)
