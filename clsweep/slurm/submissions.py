"""A sweep's Slurm jobs, so that `status` finds them from any login node.

submissions/SWEEP/JOB.json   written as the job is queued, and as each of its allocations starts and ends
"""

import time
from dataclasses import asdict, dataclass, field

from clsweep.store.files import Store
from clsweep.store.sweeps import sweep_key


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
        records = self._store.read_sound(f"{self._folder}/{name}" for name in self._store.names(self._folder))
        return sorted((Submission(**record) for record in records.values()), key=lambda each: each.queued_at)

    def open(self, submission: Submission) -> Submission:
        """Gives the record that stands: the job may start before `submit` has written it."""
        return Submission(**self._store.create(self._path(submission), asdict(submission)))

    def update(self, submission: Submission) -> None:
        self._store.write(self._path(submission), asdict(submission))

    def _path(self, submission: Submission) -> str:
        return f"{self._folder}/{submission.job}.json"
