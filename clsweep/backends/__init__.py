"""Where jobs run: on Ray, or one after another in this process. A back end knows nothing of tables or searches."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from clsweep.backends.job import Job
    from clsweep.engine.events import Event
    from clsweep.planning.capacity import Capacity, Nodes
    from clsweep.train_settings import Precision


class JobSource(Protocol):
    """The sweep, as a back end drives it."""

    def has_work(self) -> bool: ...

    def next_jobs(self) -> list["Job"]:
        """At most one for each free slot."""

    def on_event(self, event: "Event") -> None: ...

    def on_job_end(self, job: "Job", error: str | None = None, has_begun: bool = True) -> None:
        """A job has not begun if its workers did not start, which is no fault of its runs."""


class Backend(Protocol):
    def nodes(self) -> list["Nodes"]: ...

    def precision(self, capacity: "Capacity") -> "Precision":
        """The fastest that a worker's device has."""

    def run(self, sweep: JobSource) -> None:
        """Until the sweep has no more work, or is to stop and the running jobs have checkpointed."""
