"""Ray Tune runs the sweep: each trial is a job, and the searcher hands out the jobs that the sweep wants next."""

import pickle
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.util.placement_group import PlacementGroup

from clsweep.backends import JobSource
from clsweep.backends.job import Job
from clsweep.backends.ray.stop_signal import StopSignal
from clsweep.backends.ray.trainable import Began, Crashed, Handover, JobTrial, Reserved, on_this_node
from clsweep.backends.stop import Stop
from clsweep.engine.events import Noted
from clsweep.errors import ClsweepError
from clsweep.planning.capacity import Capacity

#: Tune asks for a trial after every result, which is far more often than anything changes.
_SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BEFORE_SAYING_SO = 45
#: Tune keeps one idle actor for the next trial. After so long it is let go, so that an autoscaler can end its machine.
_SECONDS_IDLE = 120
#: If so many jobs in a row end before their workers have started, and none is running, none ever will.
_FAILED_STARTS = 3


class _Abandoned(Exception):
    """The sweep is to stop, and waits for none of the trials that are left."""


@dataclass(eq=False)
class _Trial:
    job: Job
    handover: "ray.ObjectRef"
    #: Failed starts before it, since a job last trained. Trials that fail together, as on a lost node, count as one.
    attempt: int
    has_begun: bool = False
    crashes: list[Crashed] = field(default_factory=list)
    placement_group: Any = None
    pid: int | None = None
    #: What Tune says, if it has failed.
    error: str = ""

    @property
    def cause(self) -> str:
        if self.crashes:
            return min(self.crashes, key=lambda crash: crash.is_a_lost_peer).cause
        return self.error.strip().splitlines()[-1] if 'File "' in self.error else "its process died"


class SweepSearcher(tune.search.Searcher):
    """It keeps no state that matters: the store has it all, so Tune is never restored.

    Tune holds an error in `on_trial_result` or `on_trial_complete` against the trial. So those only take note, and
    the sweep hears of it in `suggest`, which Tune calls at every step.
    """

    def __init__(self, sweep: JobSource, stop: Stop, scratch: str, marker: str | None, owns_the_cluster: bool) -> None:
        super().__init__()
        self._sweep, self._stop, self._owns_the_cluster = sweep, stop, owns_the_cluster
        self._signal = StopSignal.options(label_selector=on_this_node()).remote()  # type: ignore[attr-defined]
        self._stopped = self._signal.wait.remote()
        self._context = marker, self._stopped, scratch
        self._on_usr1 = signal.getsignal(signal.SIGUSR1)
        self._next: deque[Job] = deque()
        self._trials: dict[str, _Trial] = {}
        self._results: deque[tuple[str, list[Any]]] = deque()
        self._ends: deque[tuple[str, bool]] = deque()
        self._next_look, self._failed_starts, self._is_stopping = 0.0, 0, False
        #: Since when an actor has been left without a job, and since when jobs have been left without a worker.
        self._idle_since = self._waiting_since = float("inf")

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if signal.getsignal(signal.SIGUSR1) != self._on_usr1 and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGUSR1, self._on_usr1)  # Tune has taken it for itself, and Slurm gives notice with it
        self._tell_the_sweep()
        now = time.monotonic()
        if self._stop.is_due():
            self._wind_down()
            return None
        if not self._next and now >= self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            if not (self._sweep.has_work() or self._trials):
                # Ray would complain of a call that is still open when it ends.
                ray.wait([self._signal.set.remote(), self._stopped], num_returns=2, timeout=10)
                return self.FINISHED
            self._next += self._sweep.next_jobs()
            self._note_a_long_wait(now)
        if self._next:
            self._idle_since = float("inf")
            return self._config(trial_id, self._next.popleft())
        if now - self._idle_since > _SECONDS_IDLE:  # a trial that needs other resources makes Tune drop the actor
            self._idle_since = float("inf")
            return {"job": None, "workers": 0, "runs": ["release an idle worker"]}
        return None

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._results.append((trial_id, result["events"]))
        if trial_id in self._trials:
            self._trials[trial_id].pid = result.get("pid")

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if result:
            self.on_trial_result(trial_id, result)
        self._ends.append((trial_id, error))

    def on_trial_error(self, trial_id: str, error: str) -> None:
        if trial_id in self._trials:
            self._trials[trial_id].error = error

    def on_out_of_memory(self, message: str) -> None:
        """Tune has ended with all its trials. Only the one that Ray's message names, if any, is to blame."""
        self._tell_the_sweep()
        trials, self._trials = list(self._trials.values()), {}
        for trial in trials:
            trial.crashes.append(Crashed("its node ran out of memory", is_a_lost_peer=False))
        named = [trial for trial in trials if f"pid={trial.pid}," in message] or trials
        for trial in trials:
            if trial in named:
                self._on_end(trial, has_failed=True)
            else:
                self._remove_placement_group(trial)
                self._sweep.on_job_end(trial.job, trial.cause, has_begun=False)

    def save(self, checkpoint_path: str) -> None: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()  # Tune pickles its configuration to disk

    def _config(self, trial_id: str, job: Job) -> dict[str, Any]:
        self._trials[trial_id] = _Trial(job, ray.put(Handover(pickle.dumps(job), *self._context)), self._failed_starts)
        return {
            "runs": [request.labels.get("name", request.run.key) for request in job.requests] or ["frozen features"],
            "params": [request.params for request in job.requests],
            "until": job.until,
            "workers": job.capacity.workers,
            "resources_per_worker": _bundle(job.capacity),
            "job": self._trials[trial_id].handover,
        }

    def _tell_the_sweep(self) -> None:
        while self._results:
            trial_id, events = self._results.popleft()
            for event in events:
                self._on_event(self._trials[trial_id], event)
        while self._ends:
            trial_id, has_failed = self._ends.popleft()
            if trial := self._trials.pop(trial_id, None):
                self._on_end(trial, has_failed)

    def _on_event(self, trial: _Trial, event: Any) -> None:
        if isinstance(event, Began):
            trial.has_begun = True
        elif isinstance(event, Reserved):
            trial.placement_group = event.group
        elif isinstance(event, Crashed):
            trial.crashes.append(event)
        else:
            self._sweep.on_event(event)

    def _on_end(self, trial: _Trial, has_failed: bool) -> None:
        self._next_look = 0
        if trial.job.capacity.workers == 1:  # only then does its actor hold a slot
            self._idle_since = time.monotonic()
        elif has_failed:
            self._remove_placement_group(trial)
        self._sweep.on_job_end(trial.job, trial.cause if has_failed else None, trial.has_begun)
        if trial.has_begun:  # whatever fails elsewhere, this slot works
            self._failed_starts = 0
            for other in self._trials.values():
                other.attempt = 0
        else:
            self._failed_starts = max(self._failed_starts, trial.attempt + 1)
            self._sweep.on_event(Noted(trial.cause, f"A worker did not start: {trial.cause}"))
            if self._failed_starts >= _FAILED_STARTS and not self._is_training:
                raise ClsweepError(f"No worker can start: {trial.cause}")

    def _remove_placement_group(self, trial: _Trial) -> None:
        """Ray Train clears up after a killed trial only with a dashboard, and only once its workers have started."""
        if trial.placement_group is not None:
            ray.util.remove_placement_group(trial.placement_group)
        elif self._owns_the_cluster and not trial.crashes:  # other jobs that are starting just start again
            in_use = {each.placement_group.id.hex() for each in self._trials.values() if each.placement_group}
            for key, group in ray.util.placement_group_table().items():
                if key not in in_use and group["state"] != "REMOVED" and "CPU" in group["bundles"][0]:
                    orphan = PlacementGroup(ray.PlacementGroupID.from_hex(key))
                    ray.util.remove_placement_group(orphan)

    @property
    def _is_training(self) -> bool:
        return any(trial.has_begun for trial in self._trials.values())

    def _note_a_long_wait(self, now: float) -> None:
        is_waiting = self._trials and not (self._is_training or self._owns_the_cluster)
        self._waiting_since = min(self._waiting_since, now) if is_waiting else float("inf")
        if now - self._waiting_since > SECONDS_BEFORE_SAYING_SO:
            self._sweep.on_event(Noted("waiting", waiting_for(next(iter(self._trials.values())).job.capacity)))

    def _wind_down(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._signal.set.remote()
            self._sweep.on_event(self._stop.note)
        if not self._is_training or self._stop.is_overdue():
            raise _Abandoned


class _Scheduler(FIFOScheduler):
    """It also does a callback's work. Given any callback, Tune imports MLflow and the other trackers that it knows."""

    def __init__(self, searcher: SweepSearcher) -> None:
        super().__init__()
        self._searcher = searcher

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """A free actor goes to the newest trial. An older one's own is nearly up, and Tune would throw it away."""
        return next((trial for trial in reversed(tune_controller.get_trials()) if trial.status == "PENDING"), None)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        _drop_job(trial)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        _drop_job(trial)
        self._searcher.on_trial_error(trial.trial_id, Path(trial.error_file).read_text())


def _drop_job(trial: Any) -> None:
    """Tune keeps every trial until the end. Their jobs would fill the object store, which spills to disk."""
    trial.config["job"] = trial.evaluated_params["job"] = None


def run_on_tune(searcher: SweepSearcher, scratch: str) -> None:
    with suppress(_Abandoned):
        while True:
            try:
                _tuner(searcher, scratch).fit()
                return
            except RuntimeError as error:  # Tune does not survive a kill by Ray's memory monitor
                if not isinstance(error.__cause__, ray.exceptions.OutOfMemoryError):
                    raise
                searcher.on_out_of_memory(str(error.__cause__))


def _tuner(searcher: SweepSearcher, scratch: str) -> Any:
    return tune.Tuner(
        JobTrial,
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=_Scheduler(searcher),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["runs"][0],
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=scratch,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


def _bundle(capacity: Capacity) -> dict[str, float]:
    return {"CPU": capacity.cpus, **({"GPU": capacity.gpus} if capacity.gpus else {})}


def waiting_for(capacity: Capacity) -> str:
    return f"Waiting for the cluster to give {capacity.workers} × ({capacity.cpus} CPU, {capacity.gpus:g} GPU)."
