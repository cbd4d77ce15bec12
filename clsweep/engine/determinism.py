"""Kernels that give the same bits every time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from clsweep.engine.workers import Workers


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
