"""The machines of one command. They are reached only when first needed, so a finished sweep starts no Ray."""

import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from clsweep.backends import Backend
from clsweep.backends.job import Job
from clsweep.backends.ray.session import ray_session
from clsweep.backends.slurm.cluster import slurm_session
from clsweep.backends.stop import Stop
from clsweep.errors import InputError
from clsweep.estimate.cost import estimate
from clsweep.imports import long_imports
from clsweep.planning.capacity import Capacity, fit, thread_limit
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request
from clsweep.slurm.environment import SLURM
from clsweep.store.files import Record

_SECONDS_BETWEEN_COUNTS = 5


class Machines:
    def __init__(
        self,
        plan: Plan,
        address: str | None,
        in_process: bool,
        log: Callable[[str], None],
        cleanup: ExitStack,
        stop: Stop,
    ) -> None:
        self._plan, self._address, self._in_process, self._log, self._cleanup = plan, address, in_process, log, cleanup
        self._stop, self._slots, self._counted_at = stop, 0, time.monotonic()

    @cached_property
    def backend(self) -> Backend:
        if self._in_process:
            with long_imports():
                from clsweep.backends.local import LocalBackend

            return LocalBackend(self._stop)
        return self._on_ray(slurm_session(self._stop) if self._address == SLURM else ray_session(self._address))

    def start_during(self, work: Callable[[], None]) -> None:
        """Does the work. A private Ray starts meanwhile."""
        if self._in_process or self._address:
            work()
        else:
            self.backend = self._on_ray(ray_session(None, meanwhile=work))

    def _on_ray(self, session: AbstractContextManager[Path]) -> Backend:
        scratch = self._cleanup.enter_context(session)
        from clsweep.backends.ray.backend import RayBackend  # only now: Ray reads its environment as it is imported

        return RayBackend(self._plan.store, scratch, self._address, self._stop, self._log)

    @cached_property
    def capacity(self) -> Capacity:
        nodes, is_alone = self.backend.nodes(), self._in_process
        # Others' workers lack this environment, in which `ray exec` sets a limit of 1.
        if self._address in (None, SLURM):
            nodes = [replace(kind, threads=thread_limit()) for kind in nodes]
        capacity = fit(self._plan.experiment.resources, nodes, 1 if is_alone else self._plan.most_at_once, self._memory)
        capacity = replace(capacity, jobs=1, memory=nodes[0].memory) if is_alone else capacity
        self._log(f"Jobs run {capacity}.")
        return capacity

    @property
    def slots(self) -> int:
        """The most jobs at once. On a cluster, nodes come and go."""
        if self._address and time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._counted_at, capacity = time.monotonic(), self.capacity
            fixed = replace(
                self._plan.experiment.resources, cpus_per_worker=capacity.cpus, gpus_per_worker=capacity.gpus
            )
            with suppress(InputError):  # too few nodes are left, until more come
                self._slots = fit(fixed, self.backend.nodes(), 1, self._memory).jobs
        return self._slots or self.capacity.jobs

    def job(self, requests: list[Request]) -> Job:
        resources = self._plan.experiment.resources
        options = resources.compile, resources.deterministic, self._stop.grace_seconds
        store = self._plan.results.store
        return Job(requests, store, self.capacity, resources.checkpoint_seconds, self._origin, *options)

    @cached_property
    def _memory(self) -> float:
        return max(work.memory for run in self._plan.templates() if (work := estimate(self._plan, run)))

    @cached_property
    def _origin(self) -> Record:
        """The commit of the repository that holds the experiment file, if one does."""
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            described = subprocess.run(command, cwd=self._plan.experiment.path.parent, capture_output=True, check=True)
            return {"git_commit": described.stdout.decode().strip()}
        return {}
