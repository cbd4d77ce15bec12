"""The variables by which a job describes itself. sbatch and srun inherit them, and take them for a new request."""

import os
import re

from clsweep.slurm.grant import own_job

_SHARES = re.compile(
    r"(SLURM|SRUN)_(GPU|GRES|TRES_|(JOB|STEP)_GPUS|CPUS_PER_|NTASKS|NPROCS|MEM_(PER|BIND)|EXACT|EXCLUSIVE)"
)
_OF_THE_JOB = re.compile(
    r"SLURM(?!_(CONF|CLUSTERS|JWT|EXIT_))|SRUN_|(CUDA|ROCR)_VISIBLE_DEVICES$|GPU_DEVICE_ORDINAL$|ZE_AFFINITY_MASK$"
)


def for_a_step() -> dict[str, str]:
    """The environment, less the shares of this job's tasks, and of the job that it was submitted from."""
    return _without(_SHARES)


def for_a_new_job() -> dict[str, str]:
    return _without(_OF_THE_JOB)


def _without(unwanted: re.Pattern[str]) -> dict[str, str]:
    """Outside a job, they are the user's own choice."""
    return {name: value for name, value in os.environ.items() if not (own_job() and unwanted.match(name))}
