"""A sweep's Slurm jobs, so that `status` finds them from any login node.

submissions/SWEEP/JOB.json   written as the job is queued, and as each of its allocations starts and ends
"""

import time
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import NamedTuple

from clsweep.slurm.controller import JobState, SlurmError, job_state
from clsweep.store.files import Store
from clsweep.store.sweeps import sweep_key

_JOBS_SHOWN = 5


@dataclass(frozen=True)
class Submission:
    job: str
    cluster: str | None = None
    queued_at: float = field(default_factory=time.time)
    #: Those that have started, and the time that those which have ended took.
    allocations: int = 0
    seconds: float = 0.0
    #: Why it did not queue itself again, once that is so.
    ending: str | None = None


class Submissions:
    def __init__(self, store: Store, title: str) -> None:
        self._store, self._folder = store, f"submissions/{sweep_key(title)}"

    def all(self) -> list[Submission]:
        """The oldest first, less the damaged."""
        records = self._store.read_valid(f"{self._folder}/{name}" for name in self._store.names(self._folder))
        return sorted((Submission(**record) for record in records.values()), key=lambda each: each.queued_at)

    def open(self, submission: Submission) -> Submission:
        """Gives the record that stands: the job may start before `submit` has written it."""
        return Submission(**self._store.create(self._path(submission), asdict(submission)))

    def update(self, submission: Submission) -> None:
        self._store.write(self._path(submission), asdict(submission))

    def _path(self, submission: Submission) -> str:
        return f"{self._folder}/{submission.job}.json"


class QueueStatus(NamedTuple):
    lines: list[str]
    #: Whether a job is waiting or running, or may be.
    is_waited_for: bool


def look_at_queue(store: Store, title: str) -> QueueStatus:
    """Asks Slurm nothing about a sweep that was never submitted."""
    lines, is_waited_for = [], False
    for submission in Submissions(store, title).all()[-_JOBS_SHOWN:]:
        try:
            state = job_state(submission.job, submission.cluster)
        except SlurmError as error:
            lines.append(f"Slurm job {submission.job}: {submission.ending or f'its state is not known ({error})'}")
            is_waited_for |= submission.ending is None
        else:
            lines.append(f"Slurm job {submission.job} {_describe(submission, state)}")
            is_waited_for |= state is not None and not state.has_ended
    return QueueStatus(lines, is_waited_for)


def _describe(submission: Submission, state: JobState | None) -> str:
    if state is None or state.has_ended:
        how = f" ({state.state})" if state else ""
        return f"has ended{how}. {submission.ending or 'Its log says why.'}"
    if state.state == "PENDING":
        start = f", and is expected to start at {state.start}" if state.start else ""
        return f"waits for allocation {submission.allocations + 1} {state.where}{start}."
    left = "no time limit" if state.seconds_left is None else f"{timedelta(seconds=state.seconds_left)} left"
    return f"is {state.state.lower()} on {state.where}, in allocation {max(1, submission.allocations)}, with {left}."
