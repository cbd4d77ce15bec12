"""A job as a Ray Tune trial.

With one worker, the trial's actor trains, and the next trial reuses it with its imports and compiled graphs. With
several, it runs a `TorchTrainer`. Neither is given a checkpoint: those belong to runs and lie in the store, so that
runs can be regrouped freely.
"""

import pickle
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
import ray.util.queue
from ray import tune

from clsweep.backends.job import Job
from clsweep.backends.ray.session import unmuted
from clsweep.errors import ClsweepError
from clsweep.imports import long_imports
from clsweep.plugins import failures

if TYPE_CHECKING:
    from clsweep.engine.workers import Workers

_SECONDS_BETWEEN_RESULTS = 1.0
#: The same for every job, so that torch keeps its own pool of threads.
_THREAD = ThreadPoolExecutor(1, "clsweep-job")


@dataclass(frozen=True)
class Handover:
    """What a trial fetches from the object store. Tune writes its configuration to disk, and a job holds secrets."""

    #: Pickled, so that a worker which lacks a module fails with that error.
    job: bytes
    #: A file that every node must see in the store.
    marker: str | None
    #: Ready once the jobs are to checkpoint and stop.
    stop: "ray.ObjectRef"
    #: A folder on the driver's node.
    scratch: str


@dataclass(frozen=True)
class Began:
    """The workers have started, so from here on a crash may be the fault of a run."""


@dataclass(frozen=True)
class Reserved:
    """The placement group of Ray Train's workers, which outlives a trial that is killed."""

    group: Any


@dataclass(frozen=True)
class Crashed:
    cause: str
    #: A collective has failed. If another worker has met an error, that is the cause.
    is_a_lost_peer: bool


class JobTrial(tune.Trainable):
    """The job runs in a thread and each step reports its events so far, so training never waits for the driver."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        if config["workers"] == 1:
            return tune.PlacementGroupFactory([config["resources_per_worker"]])
        # Ray Train reserves its workers' resources itself. Its controller stays with the driver, off spot machines.
        return tune.PlacementGroupFactory([{"memory": 1}], bundle_label_selector=[on_this_node()])

    def setup(self, config: dict[str, Any]) -> None:
        # Ray Train's workers are other processes, and its own `report` would make them wait for one another.
        self._events: Any = ray.util.queue.Queue(0, {"num_cpus": 0}) if config["workers"] > 1 else queue.SimpleQueue()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._stages = _stages(new_config, self.trial_id, self._events.put)
        self.config = new_config | {"job": None}  # it goes back in each result, and Tune keeps the last
        self._running: Future[None] | None = None
        return True

    def step(self) -> dict[str, Any]:
        if self._running is None:
            self._running = _THREAD.submit(self._stages.pop(0))
        has_ended = bool(wait([self._running], _SECONDS_BETWEEN_RESULTS).done)
        events = [self._events.get_nowait() for _ in range(self._events.qsize())]
        if has_ended and not (events and self._running.exception()):  # its last events go first
            self._running.result()  # an error ends the actor too, whose device may be in a bad state
            self._running = None
        return {"events": events, "done": self._running is None and not self._stages}


def _stages(config: dict[str, Any], name: str, announce: Callable[[Any], None]) -> list[Callable[[], None]]:
    """A result lies between two, so the driver knows that a job has begun even if it kills its process at once."""
    if config["job"] is None:
        return [lambda: None]
    if config["workers"] > 1:
        return [lambda: _train_on_several(config, name, announce)]
    worker = _Worker(config["job"], announce)
    return [worker.begin, worker.perform]


def _train_on_several(config: dict[str, Any], name: str, announce: Callable[[Any], None]) -> None:
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from clsweep.backends.ray.rendezvous import Rendezvous

    def train_loop() -> None:
        announce(Reserved(ray.util.get_current_placement_group()))
        worker = _Worker(config["job"], announce)
        worker.begin()
        worker.perform()

    each = config["resources_per_worker"]
    with _crashes_announced(announce, is_a_lost_peer=True):
        TorchTrainer(
            train_loop,
            # Left to itself, torch takes NCCL wherever it sees a GPU, even for workers on the CPU.
            torch_config=Rendezvous(backend="nccl" if "GPU" in each else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=config["workers"], use_gpu="GPU" in each, resources_per_worker=each
            ),
            run_config=RunConfig(
                name=name,
                storage_path=ray.get(config["job"]).scratch,
                # The sweep retries, as only it can tell whether an attempt got any further.
                failure_config=FailureConfig(controller_failure_limit=0),
            ),
        ).fit()


class _Worker:
    def __init__(self, handover: "ray.ObjectRef", announce: Callable[[Any], None]) -> None:
        self._handover, self._announce = handover, announce

    def begin(self) -> None:
        with _crashes_announced(self._announce), unmuted(), long_imports():
            handover: Handover = ray.get(self._handover)
            self._job: Job = pickle.loads(handover.job)
            self._stop = handover.stop.future()  # looking at it costs a step nothing
            if handover.marker and not self._job.store.exists(handover.marker):
                raise ClsweepError(unshared_store(str(self._job.store), ray.util.get_node_ip_address()))
            self._workers: Workers = self._job.connect()
        self._announce(Began())

    def perform(self) -> None:
        with _crashes_announced(self._announce), unmuted():
            self._job.perform(self._workers, self._announce, self._stop.done)


@contextmanager
def _crashes_announced(announce: Callable[[Any], None], is_a_lost_peer: bool = False) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ClsweepError) else failures.describe_briefly(error)
        # Importing the class would import torch.
        announce(Crashed(cause.splitlines()[0], is_a_lost_peer or type(error).__name__ == "WorkerLost"))
        raise


def on_this_node() -> dict[str, str]:
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def unshared_store(store: str, node: str) -> str:
    return (
        f"The store {store} is the driver's alone: a worker on the node {node} cannot see it."
        " Use a store that all nodes share, such as s3://BUCKET/PREFIX or a mounted file system."
    )
