"""Jobs as Ray Tune trials. The searcher asks the dispatcher, which in a search asks Optuna."""

import pickle
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray
from ray import tune
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ruamel.yaml import YAML

from clsweep.errors import InputError
from clsweep.store.files import Store
from clsweep.sweep.capacity import Capacity, Nodes, launchable_nodes
from clsweep.sweep.dispatcher import Dispatcher, Watcher
from clsweep.sweep.job import Job
from clsweep.sweep.ray_jobs import HEAD, Crashed, Mailbox, Started, trial, unshared_store
from clsweep.train_settings import Precision

_SECONDS_BEFORE_SAYING_SO = 45
_SECONDS_BETWEEN_POLLS = 0.5


class OnRay:
    one_job_at_a_time = False

    def __init__(self, store: Store, scratch: Path, is_private: bool, watcher: Watcher) -> None:
        self.store, self.scratch, self.is_private, self.watcher = store, scratch, is_private, watcher

    def nodes(self) -> list[Nodes]:
        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if self.is_private:
            return [Nodes(alive[0].get("CPU", 0), alive[0].get("GPU", 0), psutil.virtual_memory().total)]
        launcher = Path("~/ray_bootstrap_config.yaml").expanduser()  # where `ray up` leaves its file on the head
        autoscaled = launchable_nodes(YAML(typ="safe").load(launcher)) if launcher.exists() else []
        return autoscaled or [Nodes.having(resources) for resources in alive]

    def precision(self, capacity: Capacity) -> Precision:
        if self.is_private:
            return _best_precision(bool(capacity.gpus))
        asked = ray.remote(_best_precision).options(num_cpus=1, num_gpus=capacity.gpus).remote(bool(capacity.gpus))
        if not ray.wait([asked], timeout=_SECONDS_BEFORE_SAYING_SO)[0]:
            self.watcher.say(_waiting_for(capacity))
        precision: Precision = ray.get(asked)
        return precision

    def execute(self, dispatcher: Dispatcher, capacity: Capacity) -> None:
        with self._marker() as marker, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            name = f"mailbox-{uuid.uuid4().hex}"
            mailbox = ray.remote(Mailbox).options(name=name, num_cpus=0, resources=HEAD, max_restarts=-1).remote()
            shared = {"mailbox": name, "marker": marker, "scratch": str(self.scratch / "train")}
            searcher = _Searcher(dispatcher, mailbox, shared, self.is_private)
            tune.Tuner(
                # A trial only waits for its workers. With no CPU it cannot starve them, and the head is not spot.
                tune.with_resources(trial, tune.PlacementGroupFactory([HEAD])),
                tune_config=tune.TuneConfig(
                    search_alg=searcher, num_samples=-1, max_concurrent_trials=capacity.jobs, reuse_actors=True
                ),
                run_config=tune.RunConfig(
                    name="tune", storage_path=str(self.scratch), verbose=0, callbacks=[_Poller(searcher)]
                ),
            ).fit()
            searcher.poll()
        if searcher.error is not None:
            raise searcher.error

    @contextmanager
    def _marker(self) -> Iterator[str | None]:
        """A file by which a node can tell that it sees this very store. Nodes that join later look for it too."""
        if self.is_private and self.store.is_local:
            yield None
            return
        marker = f".driver-{uuid.uuid4().hex}"
        self.store.write_bytes(marker, b"")
        try:
            look = ray.remote(Store.exists)
            for node in ray.nodes():
                if node["Alive"] and node["Resources"].get("CPU"):
                    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
                    if not ray.get(look.options(num_cpus=0, scheduling_strategy=there).remote(self.store, marker)):
                        raise InputError(unshared_store(str(self.store), node["NodeManagerAddress"]))
            yield marker
        finally:
            self.store.remove(marker)


class _Searcher(tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher, mailbox: Any, shared: dict[str, Any], is_private: bool) -> None:
        super().__init__(metric="done", mode="max")
        self.dispatcher, self.mailbox, self.shared, self.is_private = dispatcher, mailbox, shared, is_private
        #: Tune would swallow it, or blame a trial.
        self.error: Exception | None = None
        self._jobs: dict[str, Job] = {}
        self._groups: dict[int, PlacementGroup] = {}
        self._causes: dict[int, str] = {}
        self._waiting_since: float | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        with self._keeping_errors():
            if self.error is None and self.dispatcher.has_work():
                job = self.dispatcher.next_job()
                return None if job is None else self._launch(trial_id, job)
        return str(self.FINISHED)

    def on_trial_complete(self, trial_id: str, result: object = None, error: bool = False) -> None:
        with self._keeping_errors():
            self.poll()
            if (job := self._jobs.pop(trial_id, None)) is not None:
                group = self._groups.pop(job.number, None)
                if error:
                    self._release(group)
                self.dispatcher.job_ended(job, self._causes.pop(job.number, None))

    def poll(self) -> None:
        with self._keeping_errors():
            for message in ray.get(self.mailbox.drain.options(max_task_retries=3).remote()):
                if isinstance(message, Started):
                    self._groups[message.job], self._waiting_since = message.placement_group, None
                elif isinstance(message, Crashed):
                    self._causes[message.job] = message.cause
                elif message is not None:
                    self.dispatcher.observe(message)
        waited = time.monotonic() - (self._waiting_since or time.monotonic())
        if waited > _SECONDS_BEFORE_SAYING_SO and self._jobs and not self.is_private:
            self.dispatcher.watcher.say(_waiting_for(next(iter(self._jobs.values())).capacity))
            self._waiting_since = None

    def save(self, checkpoint_path: str) -> None:
        """The store is the only state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its configuration to disk, and jobs hold storage options

    def _launch(self, trial_id: str, job: Job) -> dict[str, Any]:
        ray.get(self.mailbox.put_job.remote(job.number, pickle.dumps(job)))
        self._jobs[trial_id], capacity = job, job.capacity
        self._waiting_since = self._waiting_since or time.monotonic()
        return {
            **self.shared,
            "job": job.number,
            "workers": capacity.workers,
            "cpus": capacity.cpus,
            "gpus": capacity.gpus,
        }

    def _release(self, group: PlacementGroup | None) -> None:
        """A killed trial leaves its workers' reservation behind; Ray frees it only where a dashboard runs."""
        groups = [] if group is None else [group]
        if group is None and self.is_private:  # it died before its workers spoke, so free all that nobody has claimed
            claimed = {each.id.hex() for each in self._groups.values()}
            for key, entry in ray.util.placement_group_table().items():
                if key not in claimed and entry["state"] != "REMOVED" and "CPU" in entry["bundles"][0]:
                    groups.append(PlacementGroup(ray.PlacementGroupID.from_hex(key)))
        for each in groups:
            ray.util.remove_placement_group(each)

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = self.error or error


class _Poller(tune.Callback):
    def __init__(self, searcher: _Searcher) -> None:
        self.searcher, self.polled_at = searcher, 0.0

    def on_step_end(self, iteration: int, trials: list[Any], **info: object) -> None:
        if time.monotonic() - self.polled_at >= _SECONDS_BETWEEN_POLLS:
            self.polled_at = time.monotonic()
            self.searcher.poll()


def _best_precision(on_gpu: bool) -> Precision:
    import torch

    from clsweep.engine.provenance import best_precision

    return best_precision(torch.device("cuda" if on_gpu else "cpu"))


def _waiting_for(capacity: Capacity) -> str:
    return f"Waiting for the cluster to give {capacity.workers} × ({capacity.cpus} CPU, {capacity.gpus:g} GPU)."
