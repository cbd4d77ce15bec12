"""What a Slurm job's environment says of this process. Many clusters do not enforce it, so the machine shows more."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from clsweep.slurm.controller import SlurmError, memory_asked

#: As `--address`: the nodes of the job that the command runs in.
SLURM = "slurm"
_BYTES_A_UNIT = 1 << 20
_SHARES = re.compile(
    r"(SLURM|SRUN)_(GPU|GRES|TRES_|(JOB|STEP)_GPUS|CPUS_PER_|NTASKS|NPROCS|MEM_(PER|BIND)|EXACT|EXCLUSIVE)"
)
_OF_THE_JOB = re.compile(
    r"SLURM(?!_(CONF|CLUSTERS|JWT|EXIT_))|SRUN_|(CUDA|ROCR)_VISIBLE_DEVICES$|GPU_DEVICE_ORDINAL$|ZE_AFFINITY_MASK$"
)


@dataclass(frozen=True)
class NodeResources:
    cpus: int
    gpus: int
    #: Bytes. None for all of the node's.
    memory: int | None

    @classmethod
    def read(cls, environment: Mapping[str, str] = os.environ) -> Self | None:
        """None where this is no job's node, as in the shell that `salloc` opens on a login node."""

        def number(name: str) -> int:
            return int(text) if (text := environment.get(name, "")).isdecimal() else 0

        if not (cpus := number("SLURM_CPUS_ON_NODE")):
            return None
        listed = environment.get("SLURM_STEP_GPUS") or environment.get("SLURM_JOB_GPUS")  # all that old Slurms say
        gpus = number("SLURM_GPUS_ON_NODE") or (len(listed.split(",")) if listed else 0)
        counts = {"NODE": 1, "GPU": gpus, "CPU": cpus}
        asked = {each: number(name) for each in counts if (name := f"SLURM_MEM_PER_{each}") in environment}
        # A step is not told, and a job that was submitted from another has that one's variable too.
        if len(asked) != 1 and (job := environment.get("SLURM_JOB_ID")):
            with suppress(SlurmError):
                asked = memory_asked(job)
        units = max((counts[each] * amount for each, amount in asked.items()), default=0)
        visible = visible_gpus(environment)
        return cls(cpus, gpus if visible is None else min(gpus, visible), units * _BYTES_A_UNIT or None)


def visible_gpus(environment: Mapping[str, str] = os.environ) -> int | None:
    """The most that CUDA_VISIBLE_DEVICES lets through, if it is set. CUDA stops at an entry that names no device."""
    if (listed := environment.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    return len(list(takewhile(re.compile(r"\s*(\d|GPU-|MIG-)").match, listed.split(","))))


def own_job() -> str | None:
    """The id of the job that this process is part of."""
    return os.environ.get("SLURM_JOB_ID") or None


def is_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def granted_gpus(seen: int) -> int:
    """Of the GPUs that this process can see, how many it may use."""
    grant = NodeResources.read()
    return seen if grant is None else min(seen, grant.gpus)


def for_a_step() -> dict[str, str]:
    """The environment, less the shares of this job's tasks, and of the job that it was submitted from."""
    return _without(_SHARES)


def for_a_new_job() -> dict[str, str]:
    return _without(_OF_THE_JOB)


def _without(unwanted: re.Pattern[str]) -> dict[str, str]:
    """Outside a job, they are the user's own choice."""
    return {name: value for name, value in os.environ.items() if not (own_job() and unwanted.match(name))}
