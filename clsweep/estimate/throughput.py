"""How fast work is done, and how that is known. It imports no torch, so that `plan` stays quick."""

import re
import subprocess
import time
import timeit
from contextlib import suppress
from dataclasses import dataclass, replace

from clsweep.errors import InputError, counted
from clsweep.estimate.cost import OperationCounts, total_operations
from clsweep.planning.capacity import Nodes, cpu_has_bf16, fit
from clsweep.planning.plan import Plan
from clsweep.runs.run import Run, cohorts_of
from clsweep.store.results import Results

#: The makers' dense 16-bit peaks in TFLOP/s, accumulating in fp32. A name comes before any that it begins with.
GPUS = {
    "H200": 989,
    "H100 PCIe": 756,
    "H100": 989,
    "A100": 312,
    "L40S": 362,
    "L4": 121,
    "A10G": 70,
    "A10": 125,
    "V100": 125,
    "T4": 65,
    "RTX 4090": 165,
    "RTX 3090": 71,
}
_SHARE_OF_A_GPU = 0.4
_SAMPLED_RUNS = 64

#: Seconds for one of each kind of work on one thread, as `benchmarks/estimates.py` fitted them.
CPU_PRICES = {
    "fp32": OperationCounts(7.7e-12, 1.5e-11, 8.9e-12, 9e-12, 4.6e-9, 1.2e-7, 0.00089, 0.00018, 0.0011, 0.00011),
    "bf16": OperationCounts(4.4e-12, 5.6e-12, 7.4e-12, 1.3e-11, 6e-9, 1.3e-7, 0.0009, 0.00014, 0.0021, 4.9e-5),
}
#: What `product_speed` gave on that machine. On another, the overheads are taken to change half as much as this does.
_FITTED_SPEED = 1.03e11
#: So many threads are that many times as fast, to this power.
_THREAD_SCALING = 0.75


@dataclass(frozen=True)
class Throughput:
    prices: OperationCounts
    hardware: str
    basis: str
    #: How many GPUs that hardware is.
    gpus: float = 0

    def seconds(self, load: OperationCounts) -> float:
        return load.seconds(self.prices)


def of_gpu(name: str) -> Throughput:
    known = _known_gpu(name)
    if known is None:
        raise InputError(f"--gpu does not know '{name}'. It knows {', '.join(GPUS)}.")
    basis = f"assuming {_SHARE_OF_A_GPU:.0%} of its published 16-bit peak, {GPUS[known]} TFLOP/s; that is not measured"
    return Throughput(
        OperationCounts(1, 1, 1, 1) * (1 / (_SHARE_OF_A_GPU * GPUS[known] * 1e12)), f"one {known}", basis, 1
    )


def of_finished(plan: Plan, done: list[Run]) -> Throughput | None:
    sample: list[Run] = []
    for cohort in cohorts_of(done):  # whole ones, whose members' times add up to the cohort's
        sample += cohort if len(sample) < _SAMPLED_RUNS else []
    results = Results(plan.store).results(run.key for run in sample)
    sample = [run for run in sample if run.key in results]  # a damaged result is left out
    machines = {key: _machine(result["provenance"]) for key, result in results.items()}
    alike = [run for run in sample if machines[run.key] == machines[sample[0].key]]
    seconds, load = sum(results[run.key]["seconds"] for run in alike), total_operations(plan, alike)
    if not seconds or load is None or not load.flops:
        return None
    provenance = results[alike[0].key]["provenance"]
    is_gpu = _known_gpu(provenance["hardware"]) is not None
    prices = OperationCounts(1, 1, 1, 1) if is_gpu else CPU_PRICES.get(alike[0].train.precision, CPU_PRICES["bf16"])
    basis = f"at the pace of {len(alike):,} of the finished runs"
    share = plan.experiment.resources.gpus_per_worker
    gpus = is_gpu * provenance["workers"] * (1 if share in ("auto", 0) else float(share))
    return Throughput(prices * (seconds / load.seconds(prices)), _machine(provenance), basis, gpus)


def of_this_machine(plan: Plan, in_process: bool = False) -> Throughput | None:
    """With as many jobs at once as the plan can fill. None for a GPU whose peak is not known."""
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        if name := subprocess.run(query, capture_output=True, text=True, check=True, timeout=5).stdout.strip():
            return of_gpu(name) if _known_gpu(name) else None
    here, runs = Nodes.here(), 1 if in_process else plan.most_at_once
    resources = replace(plan.experiment.resources, workers=1, gpus_per_worker=0)
    if resources.cpus_per_worker != "auto":
        resources = replace(resources, cpus_per_worker=min(resources.cpus_per_worker, int(here.cpus)))
    capacity = fit(resources, [here], runs, 0)
    jobs, slower = min(capacity.jobs, runs), _FITTED_SPEED / product_speed()
    # Only bf16 units make bf16 the faster one.
    is_bf16 = plan.bind(plan.templates()[0], 0).train.precision in ("auto", "bf16") and cpu_has_bf16()
    prices = CPU_PRICES["bf16" if is_bf16 else "fp32"]
    prices = prices.scaled(slower / capacity.cpus**_THREAD_SCALING, slower**0.5) * (1 / jobs)
    basis = f"with {counted(jobs, 'job')} at a time on {counted(capacity.cpus, 'thread')}"
    return Throughput(prices, "this machine's CPUs", f"{basis}, judging by a quick test of them")


def product_speed() -> float:
    """FLOP/s of one thread in a product of fp32 matrices."""
    import numpy as np
    from threadpoolctl import threadpool_limits

    matrix = np.ones((512, 512), np.float32)
    with threadpool_limits(1):
        seconds = timeit.repeat(lambda: matrix @ matrix, timer=time.thread_time, number=1, repeat=20)
    return 2 * len(matrix) ** 3 / min(seconds)


def _known_gpu(name: str) -> str | None:
    patterns = {known: r"[\W_]*".join(known.split()) for known in GPUS}
    return next((known for known, words in patterns.items() if re.search(rf"\b{words}\b", name, re.IGNORECASE)), None)


def _machine(provenance: dict[str, str]) -> str:
    return f"one job's hardware ({provenance['workers']} × {provenance['hardware']}, threads={provenance['threads']})"
