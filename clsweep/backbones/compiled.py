"""One block through `torch.compile`. A few graphs serve every block, member and batch: no learner's setting is traced.

B batch, N tokens, L prefix length, D width.
"""

import logging
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

#: Warns when compiling fails.
log = logging.getLogger(__name__)

#: The papers' sizes. Kernels are tuned for the first sizes met, and round by their tuning, so these always come first.
_BATCH, _TOKENS, _PREFIX_LENGTH = 32, 197, 20
#: Whether the tokens take a gradient, and whether the prefix does. None is no prefix.
_GRAPHS = ((False, None), (False, False), (True, None), (False, True), (True, True))
#: A process may meet many backbones and precisions. At its limit, by default 8, torch stops compiling.
_MOST_GRAPHS = 256


class CompiledBlock:
    def __init__(self, run_block: Callable[..., Tensor], backend: Any) -> None:
        self._compiled = torch.compile(run_block, backend=backend, dynamic=False)

    @classmethod
    def attempt(cls, run_block: Callable[..., Tensor], block: nn.Module, width: int, backend: Any) -> Self | None:
        """Build every graph now, forward and backward, so that a failure meets no run. None if there is one."""
        config: Any = torch._dynamo.config
        config.recompile_limit = max(config.recompile_limit, _MOST_GRAPHS)
        try:
            compiled = cls(run_block, backend)
            compiled._warm_up(block, width)
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except Exception as error:  # the compiler, Triton and the C toolchain each fail in their own way
            cause = getattr(error, "inner_exception", error)
            log.warning(
                "torch.compile failed, so the backbone runs uncompiled (%s). Install a C compiler and Python's"
                " headers, or set resources.compile to false.",
                f"{type(cause).__name__}: {cause}".strip().splitlines()[0],
            )
            return None
        return compiled

    def __call__(self, block: nn.Module, tokens_BND: Tensor, prefix: Tensor | None) -> Tensor:
        """No axis may have length 1: the compiler would make another graph for it."""
        trains = torch.is_grad_enabled() and (tokens_BND.requires_grad or (prefix is not None and prefix.requires_grad))
        with torch.set_grad_enabled(trains):
            if prefix is not None:
                prefix = _for_compiler(prefix.to(tokens_BND.dtype).expand(len(tokens_BND), -1, -1, -1), 0, 2)
            return self._compiled(block, _for_compiler(tokens_BND, 0, 1), prefix, None)

    @torch.enable_grad()
    def _warm_up(self, block: nn.Module, width: int) -> None:
        like = next(block.parameters())

        def zeros(*shape: int, trains: bool) -> Tensor:
            return like.new_zeros(_BATCH, *shape, width, requires_grad=trains)

        for tokens_train, prefix_trains in _GRAPHS:
            prefix = None if prefix_trains is None else zeros(2, _PREFIX_LENGTH, trains=prefix_trains)
            outputs_BND = self(block, zeros(_TOKENS, trains=tokens_train), prefix)
            if outputs_BND.requires_grad:
                outputs_BND.backward(torch.zeros_like(outputs_BND))


def _for_compiler(tensor: Tensor, *free_axes: int) -> Tensor:
    """Contiguous and no view, as the compiler tells views apart by what they are views of."""
    if tensor._is_view() or not tensor.is_contiguous():
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    for axis in free_axes:
        torch._dynamo.maybe_mark_dynamic(tensor, axis)
    return tensor
