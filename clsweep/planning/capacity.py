"""How many jobs the machines can hold at once, and what each worker gets."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clsweep.errors import InputError
from clsweep.experiment.resources import Resources
from clsweep.slurm.environment import NodeResources

#: Ray's processes for one job, and torch in its worker.
_BYTES_A_WORKER = 1.5e9
_USABLE_MEMORY = 0.8
_CPUS_A_GPU = 4


@dataclass(frozen=True)
class Nodes:
    """Machines of one kind: those there are, or the most that an autoscaler may start."""

    cpus: float
    gpus: float
    #: Bytes. None where the autoscaler does not say.
    memory: float | None = None
    count: int = 1
    #: The most that `cpus_per_worker: auto` may come to.
    threads: int | None = None

    @classmethod
    def here(cls, gpus: int = 0) -> "Nodes":
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if grant := NodeResources.read():
            cpus, memory = min(cpus, grant.cpus), min(memory, grant.memory or memory)
        return cls(cpus, gpus, memory, threads=thread_limit())

    @classmethod
    def having(cls, resources: dict[str, float], count: int = 1) -> "Nodes":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), resources.get("memory"), count)


@dataclass(frozen=True)
class Capacity:
    workers: int
    cpus: int
    gpus: float
    jobs: int
    #: A worker's share of its machine's memory, if that is known.
    memory: float | None

    def __str__(self) -> str:
        each = f"{self.cpus} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")
        return f"{self.jobs} at a time, each on {f'{self.workers} workers of ' if self.workers > 1 else ''}{each}"


def cpu_has_bf16() -> bool:
    """Torch knows too, but takes seconds to import."""
    with suppress(OSError):
        return re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()) is not None
    return False


def thread_limit() -> int | None:
    """OMP_NUM_THREADS may be a list, whose first number is for the outermost level."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(first) or None) if first.isdecimal() else None


def launchable_nodes(launcher: dict[str, Any]) -> list[Nodes]:
    """The most that the autoscaler of a `ray up` file may have at once.

    Where the cluster's limit is below the sum of its types' own, the largest types fill it. Ray may choose others, and
    then some slots are asked for in vain; a lower count would leave machines unused.
    """
    kinds, head = launcher.get("available_node_types", {}), launcher.get("head_node_type")
    limit = launcher.get("max_workers", 0)
    one = {name: Nodes.having(kind.get("resources", {})) for name, kind in kinds.items()}
    workers = {name: kind.get("min_workers", 0) for name, kind in kinds.items()}
    for name in sorted(kinds, key=lambda name: (one[name].gpus, one[name].cpus), reverse=True):
        most = kinds[name].get("max_workers", 0 if name == head else limit)
        workers[name] += max(0, min(most - workers[name], limit - sum(workers.values())))
    return [replace(one[name], count=workers[name] + (name == head)) for name in kinds]


def fit(resources: Resources, nodes: list[Nodes], runs: int, update_bytes: float) -> Capacity:
    """`runs` counts the finished too: threads change rounding, so they must not change when a sweep is resumed."""
    workers, gpus = resources.workers, resources.gpus_per_worker
    if gpus == "auto":
        gpus = 1.0 if any(kind.gpus for kind in nodes) else 0.0
    usable = [kind for kind in nodes if kind.cpus >= 1 and kind.gpus >= gpus and kind.count]

    def places(kind: Nodes, cpus: int) -> int:
        # A fraction lies on one device, so what is left over on each cannot be pooled.
        limits = [kind.cpus // cpus, kind.gpus * math.floor(1 / gpus + 1e-9) if gpus else math.inf]
        if kind.memory and not gpus:  # at least one job: the estimate is too rough to refuse on
            limits.append(max(workers, _USABLE_MEMORY * kind.memory // (_BYTES_A_WORKER + update_bytes / workers)))
        return int(min(limits))

    cpus = resources.cpus_per_worker
    if cpus == "auto":
        sharing = math.ceil(runs * workers / max(1, sum(kind.count for kind in usable)))
        shares = [int(kind.cpus // min(places(kind, 1), math.inf if gpus else sharing)) for kind in usable]
        shares += [kind.threads for kind in usable if kind.threads]
        cpus = min([*shares, _CPUS_A_GPU] if gpus else shares, default=1)
    jobs = sum(kind.count * places(kind, cpus) for kind in usable) // workers
    if jobs == 0:
        has = "; ".join(f"{kind.count} × ({kind.cpus:g} CPU, {kind.gpus:g} GPU)" for kind in nodes)
        raise InputError(
            f"resources asks for {workers} × ({cpus} CPU, {gpus:g} GPU) at once, which these machines can never give:"
            f" {has}. Lower resources.workers, cpus_per_worker or gpus_per_worker."
        )
    shares_of_memory = [kind.memory / places(kind, cpus) for kind in usable if kind.memory and places(kind, cpus)]
    return Capacity(workers, cpus, gpus, jobs, min(shares_of_memory, default=None))
