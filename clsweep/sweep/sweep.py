"""A sweep as its back end sees it: it asks the sources for requests, cuts those into jobs, and hears how they end.

It remembers nothing that the store does not, beyond this command.
"""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from clsweep.backends.job import Job
from clsweep.backends.stop import Stop
from clsweep.engine.events import Ended, Event, FeaturesStored, Noted, Paused, Progressed
from clsweep.planning.requests import Request
from clsweep.planning.states import RunStates
from clsweep.store.results import Results
from clsweep.sweep.claims import Claims
from clsweep.sweep.feature_jobs import FeatureJobs
from clsweep.sweep.machines import Machines
from clsweep.sweep.queue import RequestQueue
from clsweep.sweep.retries import RetryPolicy
from clsweep.sweep.sources import RequestSource
from clsweep.sweep.watcher import Watcher

_SECONDS_BETWEEN_LOOKS_AT_CLAIMS = 2


@dataclass
class Sweep:
    source: RequestSource
    queue: RequestQueue
    machines: Machines
    results: Results
    states: RunStates
    claims: Claims
    watcher: Watcher
    stop: Stop = field(default_factory=Stop)
    features: FeatureJobs = field(default_factory=lambda: FeatureJobs(None, lambda *_: None))
    #: By run id, whether an error is worth another attempt at once. A search would otherwise decide without that run.
    retries_errors: Callable[[str], bool] = lambda _: False
    #: Hears of each run that has ended.
    on_run_end: Callable[[str], None] = lambda _: None
    _retries: RetryPolicy = field(default_factory=RetryPolicy)
    #: By run, the requests that are not yet met. The first is the one being worked on.
    _open: dict[str, list[Request]] = field(default_factory=dict)
    _jobs: list[Job] = field(default_factory=list)
    _next_look: float = 0.0

    def has_work(self) -> bool:
        if self.stop.is_due():
            return False
        self._look_elsewhere()
        self._ask(0, 0)
        may_try_others = self.source.unasked and not self._retries.blames_the_machines
        if self._retries.given_up and len(self._open) == len(self._retries.given_up) and not may_try_others:
            if self._retries.suspects_the_machines:  # a search must not judge configurations by that
                return False
            self._close(self._retries.on_success())
            self._ask(0, 0)
        return not self.source.is_over

    def next_jobs(self) -> list[Job]:
        slots = self.machines.slots
        free = max(0, slots - len(self._jobs))
        self._ask(free, slots)
        jobs = [replace(self.machines.job([]), features=share) for share in self.features.cut(free)]
        if not self.features:
            running = None if self.source.unasked else (each for job in self._jobs for each in job.requests)
            jobs += map(self.machines.job, self._claim(self.queue.cut(free, slots, running)))
        self._jobs += jobs
        return jobs

    def on_event(self, event: Event) -> None:
        if isinstance(event, FeaturesStored):
            self.features.progressed(event.images)
        elif isinstance(event, Progressed):
            self.queue.progressed(event.run_ids, event.fraction)
        elif isinstance(event, Paused):
            self.states[event.run_id] = "paused"
        elif isinstance(event, Ended) and event.failure and self._is_tried_again(event.run_id):
            self.states[event.run_id] = "pending"
            event = Noted(event.failure, f"A run of a search is tried again after an error: {event.failure}")
        elif isinstance(event, Ended):
            self.states[event.run_id] = "failed" if event.failure else "done"
            self.on_run_end(event.run_id)
        self.watcher.observe(event)

    def on_job_end(self, job: Job, error: str | None = None, has_begun: bool = True) -> None:
        self._jobs = [each for each in self._jobs if each is not job]
        if self.stop.is_due():  # what it has left undone is no crash
            return
        if job.features is not None:
            self.features.ended(job.features, has_failed=error is not None)
            return
        erred = [request for request in job.requests if self.states[request.run.key] == "pending"]
        self.results.clear_failures(request.run.key for request in erred)
        met = [request for request in job.requests if request not in erred and self._is_met_by_now(request)]
        left = [request for request in job.requests if request not in erred and request not in met]
        self.claims.release(run.key for run in job.runs)
        self.queue.progressed((request.run.key for request in met), job.until)
        self._enqueue(erred + ([] if has_begun else left))
        if has_begun:
            self._retry(left, error or "its process died")
        self._close(met if left else [*met, *self._retries.on_success()])

    def _ask(self, free: int, slots: int) -> None:
        free = 0 if self._retries.blames_the_machines else free
        while requests := self.source.ask(max(0, free - len(self.queue)), slots):
            self._take_over(self.states.add(request.run.key for request in requests))
            self._admit(requests, are_new=True)

    def _take_over(self, run_ids: list[str]) -> None:
        """An earlier command's error is tried again, but a run that diverged would only diverge again."""
        erred = [key for key in run_ids if self.states[key] == "failed" and not self.states.failures[key]["permanent"]]
        damaged = [key for key in run_ids if self.states[key] == "pending" and key in self.states.listing.failed]
        self._retries.failed_before.update(erred)
        self.results.clear_failures(erred + damaged)
        self.states.update(dict.fromkeys(erred, "pending"))
        if leftover := [key for key in run_ids if self.states[key] == "done" and key in self._checkpointed]:
            self.results.clear_checkpoints(leftover)  # a driver died between a result and its clean-up

    def _admit(self, requests: list[Request], are_new: bool = False) -> None:
        met: list[Request] = []
        unmet: list[Request] = []
        for request in requests:
            (met if self._is_met(request) else unmet).append(request)
        if are_new:
            self.watcher.begin(requests, unmet, self.source.unasked)
        for request in unmet:
            self._open.setdefault(request.run.key, []).append(request)
        self._enqueue([request for request in unmet if self._open[request.run.key][0] is request])
        self.features.expect((request.run for request in unmet), lambda: self.machines.slots)
        self.source.tell(met)

    def _enqueue(self, requests: list[Request], alone: bool = False) -> None:
        self.states.update((request.run.key, "pending") for request in requests)
        self.queue.add(requests, alone)

    def _close(self, met: list[Request]) -> None:
        """Requests that waited behind these have their turn."""
        if met:
            behind = [each for request in met for each in self._open.pop(request.run.key)[1:]]
            self.source.tell(met)
            self._admit(behind)

    def _claim(self, cohorts: list[list[Request]]) -> list[list[Request]]:
        run_ids = [request.run.key for cohort in cohorts for request in cohort]
        if refused := self.claims.take(run_ids):
            self.on_event(Noted("claims", "Another command is training some of these runs. The two share the rest."))
        self.states.update((key, "elsewhere" if key in refused else "running") for key in run_ids)
        self._checkpointed.update(run_ids)
        return list(filter(None, ([each for each in cohort if each.run.key not in refused] for cohort in cohorts)))

    def _look_elsewhere(self) -> None:
        if time.monotonic() < self._next_look:
            return
        # Two commands that both stepped back must not try again in step.
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS_AT_CLAIMS * random.SystemRandom().uniform(0.5, 1.5)
        elsewhere = [own[0] for key, own in self._open.items() if self.states[key] == "elsewhere"]
        held = self.claims.of_others() if elsewhere else set()
        for request in elsewhere:
            if self._is_met_by_now(request):
                self.watcher.observe(Ended(request.run.key) if request.until == 1 else Paused(request.run.key))
                self._close([request])
            elif request.run.key not in held:
                self._enqueue([request])

    def _retry(self, left: list[Request], cause: str) -> None:
        attempts = [self._retries.on_failure(each.run.key, self.queue.reached.get(each.run.key, 0)) for each in left]
        for request, attempts_left in zip(left, attempts, strict=True):
            if attempts_left:
                self._enqueue([request], alone=attempts_left == 1)
            else:
                self._retries.given_up.append(request)
                self.results.fail(request.run.to_record(), cause, permanent=False)
                self.states[request.run.key] = "failed"
                self.on_event(Ended(request.run.key, cause))
        if any(attempts):
            self.watcher.log(f"A job stopped ({cause}), and goes on from its checkpoints.")

    def _is_tried_again(self, run_id: str) -> bool:
        if self.states[run_id] != "running" or not self.retries_errors(run_id):
            return self.states[run_id] == "pending"  # a cohort that goes on in halves says its errors again
        has_diverged = (self.results.failure(run_id) or {}).get("permanent")
        return not has_diverged and self._retries.on_failure(run_id, self.queue.reached.get(run_id, 0)) > 0

    def _is_met(self, request: Request) -> bool:
        key, until = request.run.key, request.until
        may_be_paused = until < 1 and key in self._checkpointed
        return self.states.has_ended(key) or (may_be_paused and self.results.progress(key, until) is not None)

    def _is_met_by_now(self, request: Request) -> bool:
        """After a job of this command or of another."""
        key = request.run.key
        if self.states[key] == "paused" or self.states.has_ended(key):
            return True
        self.states.reread(key)
        if self.states.has_ended(key):
            self.on_run_end(key)
        elif self._is_met(request):
            self.states[key] = "paused"
        return self.states[key] == "paused" or self.states.has_ended(key)

    @cached_property
    def _checkpointed(self) -> set[str]:
        """The runs that may have a checkpoint."""
        return self.results.started()
