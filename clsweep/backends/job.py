"""A job: one cohort, trained by the workers of one slot. Ray and `--in-process` both end up here."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from clsweep.backends.watchdog import Watchdog
from clsweep.engine.events import Event, Noted
from clsweep.planning.capacity import Capacity
from clsweep.planning.requests import Request
from clsweep.runs.feature_sets import FeatureShare
from clsweep.runs.run import Run
from clsweep.store.files import Record, Store

if TYPE_CHECKING:
    from clsweep.engine.workers import Workers

#: Long enough for Ray Tune to fetch what the worker has announced.
_SECONDS_FOR_LAST_EVENTS = 3


def _end_the_worker() -> None:
    """Nothing else gets a thread that is not the main one out of a call."""
    time.sleep(_SECONDS_FOR_LAST_EVENTS)
    os._exit(1)


@dataclass(frozen=True)
class Job:
    #: Their runs see the same batches, and go equally far.
    requests: list[Request]
    store: Store
    capacity: Capacity
    checkpoint_seconds: float = 120
    #: What only the driver knows of a result's provenance.
    origin: Record = field(default_factory=dict)
    compiles_on_gpus: bool = True
    deterministic: bool = True
    #: How long a call into a user's learner may go on once the job is to stop.
    grace_seconds: float = math.inf
    #: What to compute, in a job that trains nothing.
    features: FeatureShare | None = None

    @property
    def runs(self) -> list[Run]:
        return [request.run for request in self.requests]

    @property
    def until(self) -> float:
        return self.requests[0].until if self.requests else 1.0

    def connect(self) -> "Workers":
        """Raises unless this worker can load the engine, compute on its device and reach its peers."""
        import torch

        import clsweep.engine.train  # noqa: F401
        from clsweep.engine.provenance import working_gpu
        from clsweep.engine.workers import Workers

        device = working_gpu() if self.capacity.gpus else torch.device("cpu")
        workers = Workers.of_process_group(device) if self.capacity.workers > 1 else Workers(device)
        workers.any(False)  # NCCL connects only in its first collective
        return workers

    def perform(
        self,
        workers: "Workers",
        announce: Callable[[Event], None],
        stopping: Callable[[], bool] = lambda: False,
        give_up: Callable[[], None] = _end_the_worker,
    ) -> None:
        """As one of the `workers`. Once `stopping`, it checkpoints and returns."""
        import torch

        from clsweep.backbones import compiled
        from clsweep.engine.run_writer import RunWriter, Stopped
        from clsweep.engine.train import store_features, train_runs

        torch.set_num_threads(self.capacity.cpus)
        memory, workers = self.capacity.memory, replace(workers, deterministic=self.deterministic)
        if workers.device.type == "cuda":
            memory = self.capacity.gpus * torch.cuda.get_device_properties(workers.device).total_memory
            workers = replace(workers, compiles=self.compiles_on_gpus)
        origin = self.origin | {"gpus": self.capacity.gpus * workers.count}
        writer = RunWriter(self.store, workers, announce, self.checkpoint_seconds, origin=origin, stopping=stopping)
        watchdog = Watchdog(self.store, announce, stopping, self.grace_seconds, give_up)
        with watchdog.watching(), _announced(compiled.log, announce), suppress(Stopped):
            if self.features is not None:
                store_features(self.features, writer, stopping)
            train_runs(self.runs, writer, memory, self.until)


@contextmanager
def _announced(log: logging.Logger, announce: Callable[[Event], None]) -> Iterator[None]:
    """Every worker would log the same, and the driver says it once."""

    def divert(record: logging.LogRecord) -> bool:
        announce(Noted(log.name, record.getMessage()))
        return False

    log.addFilter(divert)
    try:
        yield
    finally:
        log.removeFilter(divert)
