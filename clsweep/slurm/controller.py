"""What is asked of Slurm's controller, through its own commands."""

import functools
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clsweep.errors import ClsweepError, InputError

_SECONDS_FOR_AN_ANSWER = 120
_DURATION = re.compile(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)")
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}


class SlurmError(ClsweepError):
    """One of Slurm's commands is missing, or has failed."""


@dataclass(frozen=True)
class JobState:
    state: str
    #: None where there is no limit.
    seconds_left: int | None
    seconds_allowed: int | None
    #: The nodes of a running job, or the reason for a waiting one.
    where: str
    #: When it started, or when Slurm expects it to.
    start: str | None

    @property
    def has_ended(self) -> bool:
        return self.state in {*_ENDED, "TIMEOUT"}


def submit(script: str, options: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str | None]:
    """Gives the job's id, and its cluster if that is another."""
    try:
        answer = _call(["sbatch", "--parsable", *options], script, environment)
    except SlurmError as error:  # nearly always an option, or more than the cluster has
        raise InputError(str(error)) from None
    if not (match := re.search(r"^(\d+)(?:;(\S+))?$", answer, re.MULTILINE)):
        raise InputError(f"sbatch queued no job. {answer}".strip())
    return match[1], match[2]


def job_state(job: str, cluster: str | None = None) -> JobState | None:
    """None once Slurm has forgotten the job, which it does minutes after its end."""
    try:
        answer = _squeue(job, "--format=%A|%T|%L|%l|%S|%R", *([f"--clusters={cluster}"] if cluster else []))
    except SlurmError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    for line in answer.splitlines():
        if line.startswith(f"{job}|"):  # an array's id stands for all of its tasks
            _, state, left, allowed, start, where = line.split("|", 5)
            seconds_left = 0 if left == "INVALID" else seconds_in(left)  # it has overrun
            return JobState(state, seconds_left, seconds_in(allowed), where, None if start == "N/A" else start)
    return None


def was_preempted(job: str) -> bool:
    return any(map(str.isdigit, _squeue(job, "--Format=PreemptTime")))


@functools.cache
def memory_asked(job: str) -> dict[str, int]:
    """Mebibytes for each `NODE`, `CPU` or `GPU`. Empty for all of a node's."""
    details = _details(job)
    if found := re.search(r"\bMemPerTres=\S*gpu[:=](\d+)", details):
        return {"GPU": int(found[1])}
    found = re.search(r"\bMinMemory(Node|CPU)=([\d.]+)([MGT])", details)
    return {found[1].upper(): round(float(found[2]) * 1024 ** "MGT".index(found[3]))} if found else {}


def gpus_by_node(job: str) -> dict[str, int]:
    """Empty where the job asked for none, or for so many on each node: its steps inherit that rightly."""
    details, counts = _details(job), dict[str, int]()
    if re.search(r"\bTresPer(Task|Job|Socket)=\S*gpu", details):
        for nodes, resources in re.findall(r"^\s+Nodes=(\S+) .*\bGRES=(\S*)", details, re.MULTILINE):
            count = sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+|:\(null\))?:(\d+)(?=[(,]|$)", resources)))
            counts |= dict.fromkeys(_call(["scontrol", "show", "hostnames", nodes]).split(), count)
    return counts


def requeue(job: str) -> None:
    _call(["scontrol", "requeue", _alone(job)])


def seconds_in(duration: str) -> int | None:
    """Of [[DAYS-]HOURS:]MINUTES:SECONDS, as squeue prints it. None for a word such as UNLIMITED."""
    if not (match := _DURATION.fullmatch(duration)):
        return None
    return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def missing(program: str) -> SlurmError:
    return SlurmError(f"{program} is not on PATH. Use a Slurm cluster's login node.")


def _alone(job: str) -> str:
    """One task of an array has the array's own id, which to Slurm's commands means all of its tasks."""
    is_the_arrays = os.environ.get("SLURM_ARRAY_JOB_ID") == os.environ.get("SLURM_JOB_ID") == job
    return f"{job}_{os.environ['SLURM_ARRAY_TASK_ID']}" if is_the_arrays else job


def _details(job: str) -> str:
    return _call(["scontrol", "--details", "show", "job", _alone(job)])


def _squeue(job: str, *options: str) -> str:
    return _call(["squeue", "--noheader", "--states=all", f"--jobs={_alone(job)}", *options])


def _call(command: list[str], given: str = "", environment: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            env=environment,
            capture_output=True,
            errors="surrogateescape",
            timeout=None if given else _SECONDS_FOR_AN_ANSWER,  # `sbatch --wait` takes as long as its job
        )
    except FileNotFoundError:
        raise missing(command[0]) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {_SECONDS_FOR_AN_ANSWER} seconds.") from None
    if done.returncode:
        raise SlurmError(" ".join(done.stderr.split()) or f"{command[0]} ended with status {done.returncode}.")
    return done.stdout.strip()
