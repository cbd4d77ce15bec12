"""One block through `torch.compile`. A few graphs serve every block, member and batch: no learner's setting is traced.

B batch, N tokens, L prefix length, D width.
"""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from clsweep.backbones.block import Updates
from clsweep.backbones.edits import AXES, Adapter, LowRank, is_plain, tensors_of
from clsweep.torch_flags import no_recomputation

#: Warns when compiling fails.
log = logging.getLogger(__name__)

#: The papers' sizes. Kernels are tuned for the first sizes met, and round by their tuning, so these always come first.
_BATCH, _TOKENS, _PREFIX_LENGTH, _RANK, _STACKED = 32, 197, 20, 10, 8
_RANK_AXES = {"down": -2, "up": -1, "down_bias": -1}
#: Whether the tokens take a gradient, and whether the prefix does. None is no prefix.
_GRAPHS = ((False, None), (False, False), (True, None), (False, True), (True, True))
#: A process may meet many backbones and precisions. At its limit, by default 8, torch stops compiling.
_MOST_GRAPHS = 256


class CompiledBlock:
    def __init__(self, run_block: Callable[..., Tensor], width: int, backend: Any) -> None:
        self._compiled, self._width = torch.compile(run_block, backend=backend, dynamic=False), width
        #: By kind of updates, whether its graph could be built.
        self._has_graph: dict[Hashable, bool] = {}

    @classmethod
    def attempt(cls, run_block: Callable[..., Tensor], block: nn.Module, width: int, backend: Any) -> Self | None:
        """Build the prompts' graphs now, forward and backward, so that a failure meets no run. None if there is one."""
        config: Any = torch._dynamo.config
        config.recompile_limit = max(config.recompile_limit, _MOST_GRAPHS)
        with _warning_if_it_fails("the backbone runs"):
            compiled = cls(run_block, width, backend)
            for tokens_train, prefix_trains in _GRAPHS:
                compiled._warm_up(block, tokens_train, prefix_trains)
            return compiled
        return None

    def takes(self, block: nn.Module, tokens_BND: Tensor, prefix: Tensor | None, updates: Updates) -> bool:
        """A kind of LoRA or adapter gets its graph when it is first met. Its rank and its scale are no part of that."""
        # The compiler would make another graph for an axis of length 1.
        if len(tokens_BND) == 1 or (prefix is not None and prefix.shape[-2] == 1):
            return False
        if not updates:
            return True
        if not all(is_plain(each) and each.down.shape[-2] > 1 for each in updates):
            return False
        trains = torch.is_grad_enabled()
        graph = trains and tokens_BND.requires_grad, None if prefix is None else trains and prefix.requires_grad
        if (kind := (graph, trains, *map(_kind_of, updates))) not in self._has_graph:
            self._has_graph[kind] = False
            with _warning_if_it_fails("blocks with LoRA or adapters run"):
                self._warm_up(block, *graph, [_at_usual_sizes(each, trains) for each in updates])
                self._has_graph[kind] = True
        return self._has_graph[kind]

    def __call__(self, block: nn.Module, tokens_BND: Tensor, prefix: Tensor | None, updates: Updates = ()) -> Tensor:
        inputs = [tokens_BND, prefix, *tensors_of(updates)]
        with torch.set_grad_enabled(torch.is_grad_enabled() and any(_trains(each) for each in inputs)):
            if prefix is not None:
                prefix = _for_compiler(prefix.to(tokens_BND.dtype).expand(len(tokens_BND), -1, -1, -1), 0, 2)
            traced = [_update_for_compiler(each) for each in updates]
            return self._compiled(block, _for_compiler(tokens_BND, 0, 1), prefix, None, traced)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _warm_up(self, block: nn.Module, tokens_train: bool, prefix_trains: bool | None, updates: Updates = ()) -> None:
        like = next(block.parameters())

        def zeros(*shape: int, trains: bool) -> Tensor:
            return like.new_zeros(_BATCH, *shape, self._width, requires_grad=trains)

        prefix = None if prefix_trains is None else zeros(2, _PREFIX_LENGTH, trains=prefix_trains)
        with no_recomputation():
            outputs_BND = self(block, zeros(_TOKENS, trains=tokens_train), prefix, updates)
        if outputs_BND.requires_grad:
            outputs_BND.backward(torch.zeros_like(outputs_BND))


@contextmanager
def _warning_if_it_fails(what_runs: str) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:  # the compiler, Triton and the C toolchain each fail in their own way
        cause = getattr(error, "inner_exception", error)
        log.warning(
            "torch.compile failed, so %s uncompiled (%s). Install a C compiler and Python's headers, or set"
            " resources.compile to false.",
            what_runs,
            f"{type(cause).__name__}: {cause}".strip().splitlines()[0],
        )


def _trains(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.requires_grad


def _free_axes(name: str, tensor: Tensor) -> dict[int, int]:
    """The axes of an update's tensor that are the samples' or the rank's, each with its usual length."""
    leading = tensor.shape[: tensor.ndim - AXES[name]]
    usual = (_STACKED, _BATCH // _STACKED) if len(leading) == 2 else (_BATCH,)
    rank = {_RANK_AXES[name] % tensor.ndim: _RANK} if name in _RANK_AXES else {}
    return {axis: usual[axis] for axis, length in enumerate(leading) if length > 1} | rank


def _shape_at_usual_sizes(name: str, tensor: Tensor) -> tuple[int, ...]:
    usual = _free_axes(name, tensor)
    return tuple(usual.get(axis, length) for axis, length in enumerate(tensor.shape))


def _kind_of(update: LowRank | Adapter) -> Hashable:
    return tuple(
        (_shape_at_usual_sizes(name, each), each.dtype, each.requires_grad) if isinstance(each, Tensor) else each
        for name, each in vars(update).items()
        if name != "block" and not isinstance(each, float | int)
    )


def _at_usual_sizes(update: LowRank | Adapter, trains: bool) -> LowRank | Adapter:
    zeros: dict[str, Any] = {
        name: each.new_zeros(_shape_at_usual_sizes(name, each), requires_grad=trains and each.requires_grad)
        for name, each in vars(update).items()
        if isinstance(each, Tensor)
    }
    return replace(update, **zeros)


def _update_for_compiler(update: LowRank | Adapter) -> LowRank | Adapter:
    fields: dict[str, Any] = vars(update) | {"block": 0}
    if not isinstance(update.scale, Tensor):  # a number would be traced as a constant
        fields["scale"] = update.up.new_full((), update.scale)
    for name in AXES.keys() & fields.keys():
        if (tensor := fields[name]) is not None:
            # A copy, since the compiler takes a parameter's shape for fixed.
            fields[name] = _for_compiler(tensor.clone(), *_free_axes(name, tensor))
    return type(update)(**fields)


def _for_compiler(tensor: Tensor, *free_axes: int) -> Tensor:
    """Contiguous and no view, as the compiler tells views apart by what they are views of."""
    if tensor._is_view() or not tensor.is_contiguous():
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    for axis in free_axes:
        torch._dynamo.maybe_mark_dynamic(tensor, axis)
    return tensor
