"""What a stream step costs. Counting operations slows a step down, so some steps are counted and the others timed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count
from torch.utils.module_tracker import ModuleTracker

from clsweep.engine.member import Member

_COUNTED_EVERY = 4


def flop_counter() -> FlopCounterMode:
    """Counts matrix products, convolutions and attention, two operations for each multiply-add."""
    aten = torch.ops.aten
    # Torch has no formula for these, and would count them as nothing. Each is handed its arguments' shapes.
    formulas: dict[Any, Any] = {
        aten.addmm_: lambda total, left, right, *_, **__: 2 * left.numel() * right[1],
        aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
        aten._scaled_dot_product_flash_attention_for_cpu_backward: (
            lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
        ),
    }
    if torch.backends.mkldnn.is_available():
        formulas[torch.ops.mkldnn._linear_pointwise] = lambda inputs, *_, out_shape: 2 * inputs.numel() * out_shape[-1]
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    counter.mod_tracker = _NoModules()
    return counter


class _NoModules(ModuleTracker):
    """Only the total is wanted, and torch's hooks fail on a view of a parameter that is used without gradients."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


@contextmanager
def measured(member: Member, size: int, before: int) -> Iterator[None]:
    """Add a step of `size` stream samples, which follow `before` others, to the history of a cohort's only member."""
    train, history, workers = member.run.train, member.history, member.workers
    # The first step pays for warming up, and a task's last may be short.
    if not train.measure_cost or before == 0 or size < train.batch_size:
        yield
    elif sum(map(len, history.costs.values())) % _COUNTED_EVERY == 0:
        with flop_counter() as counter:
            yield
        operations = workers.sum(torch.tensor(counter.get_total_flops(), device=workers.device))
        history.costs.setdefault("gflop", []).append(operations.item() / 1e9)
    else:
        start = _now(workers.device)
        yield
        history.costs.setdefault("ms", []).append(1000 * (_now(workers.device) - start))


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
