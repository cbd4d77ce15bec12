"""Torch's flags that hold for a whole process, and that a learner's code could leave changed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import backends

#: A value for each flag, in the order of `_FLAGS`.
TorchFlags = tuple[Any, ...]

_CPU = torch.device("cpu")


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _default_device() -> torch.device:
    """Asking is slow, and any other than the CPU is a function mode."""
    return torch.get_default_device() if torch.overrides.has_torch_function((_CPU,)) else _CPU


def _matmul_precision() -> str:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # only the newer flags below were set, and they say it all
        return "highest"


#: Each is read and written. One that writes others too comes before them.
_FLAGS: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (_default_device, lambda device: torch.set_default_device(None if device.type == "cpu" else device)),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    *(
        (partial(torch.is_autocast_enabled, kind), partial(torch.set_autocast_enabled, kind))
        for kind in ("cpu", "cuda")
    ),
    (_matmul_precision, torch.set_float32_matmul_precision),
    *(_attribute(each, "fp32_precision") for each in (backends, backends.cuda.matmul, backends.mkldnn.matmul)),  # type: ignore[attr-defined]
    _attribute(backends.mkldnn, "enabled"),
    _attribute(backends.cudnn, "enabled"),
    _attribute(backends.cudnn, "benchmark"),
    _attribute(backends.cudnn, "deterministic"),
    (backends.cuda.flash_sdp_enabled, backends.cuda.enable_flash_sdp),
    (backends.cuda.mem_efficient_sdp_enabled, backends.cuda.enable_mem_efficient_sdp),
    (backends.cuda.cudnn_sdp_enabled, backends.cuda.enable_cudnn_sdp),
    (backends.cuda.math_sdp_enabled, backends.cuda.enable_math_sdp),
]


def current() -> TorchFlags:
    return tuple([read() for read, _ in _FLAGS])


def equal_but_for_gradients(flags: TorchFlags) -> bool:
    """Whether these are the present flags, apart from the first."""
    return current()[1:] == flags[1:]


@contextmanager
def scoped_flags(to: TorchFlags | None = None) -> Iterator[None]:
    """Set the flags, if any are given, and afterwards put them back, whoever changed them."""
    before = current()
    if to is not None:
        restore(to)
    try:
        yield
    finally:
        restore(before)


def no_recomputation() -> AbstractContextManager[None]:
    """For the engine's own graphs, which `torch.utils.checkpoint` must not take for part of a learner's function."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return nullcontext()
    except RuntimeError:  # some are at work
        return torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved)


def restore(flags: TorchFlags) -> None:
    if current() == flags:
        return
    for (read, write), value in zip(_FLAGS, flags, strict=True):
        if read() != value:
            write(value)
