"""The workers that share a cohort's batches. This is the only file that makes distributed calls."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class WorkerLost(Exception):
    """A peer did not answer. No run is to blame, so the job is started again."""


@dataclass(frozen=True)
class Workers:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    count: int = 1
    #: Whether the frozen backbone goes through `torch.compile`.
    compiles: bool = False
    #: Whether only kernels that repeat bit for bit are used.
    deterministic: bool = True

    @classmethod
    def of_process_group(cls, device: torch.device) -> "Workers":
        return cls(device, dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls(device)

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, whole: int) -> Tensor:
        """This worker's places in a batch.

        Every worker gets equally many, the last place repeated if need be, so all build the same graph even when
        there are fewer samples than workers. `gather` drops the repeats.
        """
        each = -(-whole // self.count)
        return torch.arange(self.rank * each, (self.rank + 1) * each).clamp(max=whole - 1)

    def gather(self, encoded: T, whole: int) -> T:
        """Join the workers' shares of a tensor, or of each tensor in a NamedTuple."""
        if self.count == 1:
            return encoded
        return each_tensor(lambda share: _Gather.apply(share, self)[:whole], encoded)

    def sum_gradients(self, parameters: Iterable[Tensor]) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if self.count > 1 and gradients:
            joined = self.sum(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, summed in zip(gradients, joined.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(summed.view_as(gradient))

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            _collective(dist.all_reduce, tensor)
        return tensor

    def any(self, flag: bool) -> bool:
        return flag if self.count == 1 else bool(self.sum(torch.tensor(int(flag), device=self.device)))

    def from_first(self, compute: Callable[[], T]) -> T:
        """What the first worker computes, on all: workers that each read the store could see different things."""
        shared: list[Any] = [compute() if self.is_first else None]
        if self.count > 1:
            _collective(dist.broadcast_object_list, shared, 0, None, self.device)
        return shared[0]


def each_tensor(function: Callable[..., Tensor], *encodings: Any) -> Any:
    """Apply a function to tensors, or field by field to NamedTuples of them."""
    first = encodings[0]
    return function(*encodings) if isinstance(first, Tensor) else type(first)(*map(function, *encodings))


class _Gather(torch.autograd.Function):
    """Every worker differentiates the same loss, divided by their number, and gradients are then summed.

    That counts the per-batch half once. The per-sample half is computed by one worker only, so its gradient is
    multiplied back here.
    """

    @staticmethod
    def forward(ctx: Any, share: Tensor, workers: Workers) -> Tensor:
        ctx.workers = workers
        shares = [torch.empty_like(share, memory_format=torch.contiguous_format) for _ in range(workers.count)]
        _collective(dist.all_gather, shares, share.contiguous())
        return torch.cat(shares)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.chunk(ctx.workers.count)[ctx.workers.rank] * ctx.workers.count, None


def _collective(call: Callable[..., object], *arguments: Any) -> None:
    try:
        call(*arguments)
    except RuntimeError as error:
        raise WorkerLost(str(error)) from error


@contextmanager
def deterministic(workers: Workers) -> Iterator[None]:
    """Unless the workers opt out, an operation that has no deterministic kernel raises.

    Torch's "warn" mode will not do: in it, every fused attention keeps its non-deterministic backward pass.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    memory: Any = torch.utils.deterministic
    was_on = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    filled, benchmark = memory.fill_uninitialized_memory, torch.backends.cudnn.benchmark
    # Unlike `set_deterministic_debug_mode`, this also stops the compiler from choosing reductions by timing them.
    torch.use_deterministic_algorithms(workers.deterministic)
    memory.fill_uninitialized_memory = False
    torch.backends.cudnn.benchmark = benchmark and not workers.deterministic
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=warn_only)
        memory.fill_uninitialized_memory, torch.backends.cudnn.benchmark = filled, benchmark
