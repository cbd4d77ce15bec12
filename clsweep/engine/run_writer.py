"""Everything that a cohort writes or announces. Only the first worker does either."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from clsweep.engine.checkpoints import Position, remove_rebuildable, save_checkpoint, serialize
from clsweep.engine.events import Ended, Evaluated, Event, Paused, Progressed
from clsweep.engine.history_log import HistoryLog
from clsweep.engine.member import Diverged, Member
from clsweep.engine.provenance import provenance
from clsweep.engine.twins import split_state
from clsweep.engine.workers import Workers
from clsweep.plugins import failures
from clsweep.plugins.stored import save_code
from clsweep.runs.run import Run
from clsweep.scenarios.tasks import BadScenario
from clsweep.store.files import Record, Store
from clsweep.store.results import Results

_SECONDS_BETWEEN_PROGRESS = 0.5
#: Agreeing on a checkpoint makes the host wait, which only costs something when GPUs share a batch.
_GPU_STEPS_BETWEEN_POLLS = 16


class Stopped(BaseException):
    """No `Exception`, which the engine would hold against a run."""


@dataclass
class RunWriter:
    store: Store
    workers: Workers = field(default_factory=Workers)
    announce: Callable[[Event], None] = lambda event: None
    checkpoint_seconds: float = 120.0
    #: Asked at every step whether to checkpoint at once.
    preempted: Callable[[], bool] = lambda: False
    #: What only the driver knows, such as the git commit.
    origin: Record = field(default_factory=dict)
    #: True from the moment that the job is to stop. The workers agree on a last checkpoint, and leave together.
    stopping: Callable[[], bool] = lambda: False
    _has_saved_for_good: bool = False

    def __post_init__(self) -> None:
        self._saved_at = self._announced_at = self._charged_at = time.monotonic()
        self._logs = WeakKeyDictionary[Member, HistoryLog]()

    def begin(self) -> None:
        self._saved_at = self._charged_at = time.monotonic()

    def checkpoint_is_due(self, step: int) -> bool:
        if self._has_saved_for_good:  # only now has every member of the cohort been written
            raise Stopped
        if self.workers.count > 1 and self.workers.device.type == "cuda" and step % _GPU_STEPS_BETWEEN_POLLS:
            return False
        is_late = time.monotonic() - self._saved_at >= self.checkpoint_seconds
        is_due = self.workers.any(self.preempted() or self.stopping() or is_late)
        self._has_saved_for_good = is_due and self.workers.any(self.stopping())
        return is_due

    def save(self, members: Sequence[Member], position: Position) -> None:
        self.charge(members)
        if self.workers.is_first:
            for member in members:
                tensors, record = member.state()
                needed, rebuildable = split_state(member, tensors)
                log = self._logs.setdefault(member, HistoryLog(self.store, member.run.key))
                record["history"] = log.tail(member.history)
                save_checkpoint(self.store, member.run.key, position, needed, record, rebuildable)
        self._saved_at = time.monotonic()

    def charge(self, members: Sequence[Member]) -> None:
        """Share the time since the last charge among the members."""
        now = time.monotonic()
        for member in members:
            member.seconds += (now - self._charged_at) / len(members)
        self._charged_at = now

    def progressed(self, members: Sequence[Member], fraction: float) -> None:
        if self.workers.is_first and time.monotonic() - self._announced_at >= _SECONDS_BETWEEN_PROGRESS:
            self._announced_at = time.monotonic()
            self.announce(Progressed(tuple(member.run.key for member in members), fraction))

    def evaluated(self, member: Member) -> None:
        if self.workers.is_first:
            latest = replace(member.history, stream=[], costs={}, evaluations=member.history.evaluations[-1:])
            self.announce(Evaluated(member.run.key, latest))

    def pause(self, member: Member) -> None:
        """Once its checkpoint is written."""
        if self.workers.is_first:
            Results(self.store).pause(member.run.to_record(), member.history, member.seconds)
            if member.run.twin_key is not None:
                remove_rebuildable(self.store, member.run.key)
            self.announce(Paused(member.run.key))

    def finish(self, member: Member) -> None:
        if self.workers.is_first:
            for code in member.run.plugins:
                save_code(self.store, code)
            result = {
                **member.run.to_record(),
                "learner": member.run.code.identity,
                **{str(code.kind): code.identity for code in member.run.plugins if code.kind != "learner"},
                "metrics": member.history.metrics(),
                "feature_similarity": member.feature_similarity,
                "scalars": {name: value for each in member.history.evaluations for name, value in each.scalars.items()},
                "seconds": member.seconds,
                "provenance": provenance(self.workers) | self.origin,
            }
            Results(self.store).finish(result, member.history, serialize(member.model()))
            self.announce(Ended(member.run.key))

    def fail(self, run: Run, error: BaseException, seconds: float = 0.0) -> None:
        failures.interrupt_if_quit(error)
        if self.workers.is_first:
            diverged = isinstance(error, Diverged)
            reason = str(error) if isinstance(error, Diverged | BadScenario) else failures.describe_briefly(error)
            details = "" if diverged else "".join(traceback.format_exception(error))
            record = run.to_record() | {"seconds": seconds}
            Results(self.store).fail(record, reason, permanent=diverged, details=details)
            self.announce(Ended(run.key, reason))
