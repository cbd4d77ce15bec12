"""How fast FLOPs are worked off, and how that is known. It imports no torch, so that `plan` stays quick."""

import re
import subprocess
import timeit
from contextlib import suppress
from dataclasses import dataclass

from clsweep.errors import InputError
from clsweep.experiment.plan import Plan
from clsweep.experiment.work import total_flops
from clsweep.runs import Run, cohorts_of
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
_SHARE_OF_A_GPU, _SHARE_OF_A_CPU = 0.4, 0.6
_SAMPLED_RUNS = 64


@dataclass(frozen=True)
class Pace:
    flops_a_second: float
    hardware: str
    basis: str


def of_gpu(name: str) -> Pace:
    known = _known_gpu(name)
    if known is None:
        raise InputError(f"--gpu does not know '{name}'. It knows {', '.join(GPUS)}.")
    basis = f"assuming {_SHARE_OF_A_GPU:.0%} of its published 16-bit peak, {GPUS[known]} TFLOP/s; that is not measured"
    return Pace(_SHARE_OF_A_GPU * GPUS[known] * 1e12, f"one {known}", basis)


def of_finished(plan: Plan, done: list[Run]) -> Pace | None:
    sample: list[Run] = []
    for cohort in cohorts_of(done):  # whole ones, whose members' times add up to the cohort's
        sample += cohort if len(sample) < _SAMPLED_RUNS else []
    results = Results(plan.store).results(run.key for run in sample)
    machines = {key: _machine(result["provenance"]) for key, result in results.items()}
    alike = [run for run in sample if machines[run.key] == machines[sample[0].key]]
    seconds, flops = sum(results[run.key]["seconds"] for run in alike), total_flops(plan, alike)
    if not seconds or not flops:
        return None
    return Pace(flops / seconds, machines[alike[0].key], f"at the pace of {len(alike):,} of the finished runs")


def at_hand() -> Pace | None:
    """None for a GPU whose peak is not known."""
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        if name := subprocess.run(query, capture_output=True, text=True, check=True, timeout=5).stdout.strip():
            return of_gpu(name) if _known_gpu(name) else None
    import numpy as np

    matrix = np.ones((1024, 1024), np.float32)
    peak = 2 * len(matrix) ** 3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=4))
    basis = (
        f"assuming {_SHARE_OF_A_CPU:.0%} of the {peak / 1e9:,.0f} GFLOP/s at which they just multiplied fp32 matrices"
    )
    return Pace(_SHARE_OF_A_CPU * peak, "this machine's CPUs", basis)


def _known_gpu(name: str) -> str | None:
    patterns = {known: r"[\W_]*".join(known.split()) for known in GPUS}
    return next((known for known, words in patterns.items() if re.search(rf"\b{words}\b", name, re.IGNORECASE)), None)


def _machine(provenance: dict[str, str]) -> str:
    return f"one job's hardware ({provenance['workers']} × {provenance['hardware']}, threads={provenance['threads']})"
