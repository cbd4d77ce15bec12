"""A job: one cohort, trained by the workers of one slot. Ray and `--in-process` both end up here."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from clsweep.engine.events import Event, Noted
from clsweep.feature_sets import FeatureShare
from clsweep.planning.backlog import Lot
from clsweep.planning.capacity import Capacity
from clsweep.store.files import Record, Store
from clsweep.sweep.watchdog import Watchdog

if TYPE_CHECKING:
    from clsweep.engine.workers import Workers

Notice = Callable[[], bool]


def _never() -> bool:
    return False


def _end_the_worker() -> None:
    """Nothing else gets a thread that is not the main one out of a call."""
    time.sleep(1)  # for what has been announced to leave
    os._exit(1)


@dataclass(frozen=True)
class Job:
    lot: Lot
    store: Store
    capacity: Capacity
    checkpoint_seconds: float
    origin: Record
    compiles_on_gpus: bool = True
    deterministic: bool = True
    #: How long a call into a user's learner may go on once the job is to stop.
    grace_seconds: float = math.inf
    #: What to compute, in a job that trains nothing.
    features: FeatureShare | None = None

    def perform(
        self,
        announce: Callable[[Event], None],
        preempted: Notice = _never,
        stopping: Notice = _never,
        give_up: Callable[[], None] = _end_the_worker,
    ) -> None:
        """As one of the slot's workers. It checkpoints when `preempted`, and when `stopping` it then returns."""
        import torch

        from clsweep.engine.provenance import working_gpu
        from clsweep.engine.workers import Workers

        device = working_gpu() if self.capacity.gpus else torch.device("cpu")
        workers = Workers.of_process_group(device) if self.capacity.workers > 1 else Workers(device)
        with Watchdog(self.store, announce, stopping, self.grace_seconds, give_up).watching():
            self.train(workers, announce, preempted, stopping)

    def train(
        self,
        workers: "Workers",
        announce: Callable[[Event], None],
        preempted: Notice = _never,
        stopping: Notice = _never,
    ) -> None:
        import torch

        from clsweep.backbones import compiled
        from clsweep.engine.train import store_features, train_runs
        from clsweep.sweep.stoppable import StoppableJournal, Stopped

        torch.set_num_threads(self.capacity.cpus)
        memory, workers = self.capacity.memory, replace(workers, deterministic=self.deterministic)
        if workers.device.type == "cuda":
            memory = self.capacity.gpus * torch.cuda.get_device_properties(workers.device).total_memory
            workers = replace(workers, compiles=self.compiles_on_gpus)
        journal = StoppableJournal(
            self.store, workers, announce, self.checkpoint_seconds, preempted, self.origin, stopping=stopping
        )
        with _announced(compiled.log, announce), suppress(Stopped):
            if self.features is not None:
                store_features(self.features, journal, stopping)
            train_runs(self.lot.runs, journal, memory, self.lot.until)


@contextmanager
def _announced(log: logging.Logger, announce: Callable[[Event], None]) -> Iterator[None]:
    """Nobody reads a worker's log, so what goes to this one is sent to the driver instead."""

    def divert(record: logging.LogRecord) -> bool:
        announce(Noted(log.name, record.getMessage()))
        return False

    log.addFilter(divert)
    try:
        yield
    finally:
        log.removeFilter(divert)
