"""One allocation of a batch job that queues itself again until its sweep is done."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from clsweep.backends.stop import Reason
from clsweep.errors import ClsweepError, InputError
from clsweep.planning.plan import Plan
from clsweep.slurm import controller
from clsweep.slurm.environment import is_requeued
from clsweep.slurm.submissions import Submission, Submissions
from clsweep.status import ExperimentStatus
from clsweep.store.results import checkpoint_folder
from clsweep.sweep.driver import Options


class Allocation:
    def __init__(self, job: str, plan: Plan, options: Options, log: Callable[[str], None]) -> None:
        self._job, self._log, self._started_at = job, log, time.monotonic()
        self._submissions = Submissions(plan.store, plan.experiment.title)
        earlier = self._submissions.open(Submission(job))
        earlier = earlier if is_requeued() else replace(earlier, allocations=0, seconds=0.0)  # ids come round again
        self._submission = replace(earlier, allocations=earlier.allocations + 1, ending=None)
        self._submissions.update(self._submission)
        hours_left = options.max_hours and max(1e-9, options.max_hours - earlier.seconds / 3600)
        #: --max-hours speaks of the whole job.
        self.options = replace(options, max_hours=hours_left)
        self._before = _achievements(ExperimentStatus(plan))
        log(f"Slurm job {job}, allocation {self._submission.allocations}.")

    def end(self, status: ExperimentStatus, reason: Reason | None) -> None:
        """Slurm ends this process once the job is queued again, so this comes last."""
        ending = self._ending(status, reason)
        self.record(ending)
        if ending is None:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._log("The job queues itself again.")
            try:
                controller.requeue(self._job)
            except controller.SlurmError as error:
                if not self._is_queued():
                    self.record(ending := f"Slurm did not queue it again ({error}). Submit it again to go on.")
        if ending is not None and reason is not None:
            self._log(f"The job ends here. {ending}")

    def fail(self, plan: Plan, error: ClsweepError) -> None:
        """Other nodes may do better, if these got anywhere before they failed."""
        if isinstance(error, InputError) or not _achievements(status := ExperimentStatus(plan)) - self._before:
            self.record(str(error))
        else:
            self._log(str(error))
            self.end(status, Reason.fault)

    def record(self, ending: str | None) -> None:
        seconds = self._submission.seconds + time.monotonic() - self._started_at
        self._submissions.update(replace(self._submission, seconds=seconds, ending=ending))

    def _ending(self, status: ExperimentStatus, reason: Reason | None) -> str | None:
        if reason is None:
            return "The sweep is done." if status.is_complete else "Some runs have failed."
        if reason is Reason.budget:
            return "Its hours are spent. Submit it again to go on."
        if self._is_called_off():
            return "Slurm has stopped it. Unless Slurm queues it again, submit it again to go on."
        # An allocation that was taken away says nothing about the next.
        if reason is not Reason.signal and not _achievements(status) - self._before:
            advice = "Submit it with a longer --time" if reason is Reason.time_limit else "Try `clsweep doctor`"
            return f"This allocation made no progress, so another would not either. {advice}."
        return None

    def _is_called_off(self) -> bool:
        """`scontrol requeue` would bring even a cancelled job back."""
        with suppress(controller.SlurmError):
            state = controller.job_state(self._job)
            return state is None or (state.state != "RUNNING" and not controller.was_preempted(self._job))
        return False

    def _is_queued(self) -> bool:
        with suppress(controller.SlurmError):
            state = controller.job_state(self._job)
            return state is not None and state.state == "PENDING"
        return False


def _achievements(status: ExperimentStatus) -> set[tuple[str, str]]:
    """Each run's outcome, or the positions of its checkpoints."""
    store, started = status.store.store, status.store.started()
    reached: set[tuple[str, str]] = {(key, state) for key, state in status.states.items() if state != "pending"}
    for key in started.intersection(status.states):
        reached |= {(key, name.partition(".")[0]) for name in store.names(checkpoint_folder(key))}
    return reached
