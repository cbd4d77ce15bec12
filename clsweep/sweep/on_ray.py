"""Jobs on Ray: the driver's side."""

import pickle
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ruamel.yaml import YAML

from clsweep.engine.events import Event, Noted
from clsweep.errors import ClsweepError, InputError
from clsweep.planning.capacity import Capacity, Nodes, cpu_has_bf16, launchable_nodes
from clsweep.store.files import Store
from clsweep.sweep.backend import JobEnded
from clsweep.sweep.job import Job
from clsweep.sweep.ray_office import Closed, Office
from clsweep.sweep.ray_slot import Crashed, Ready
from clsweep.train_settings import Precision

_SECONDS_BEFORE_SAYING_SO = 45
_SECONDS_A_WAIT = 0.5
#: A slot that nothing needs is closed after this long, so that an autoscaler can let its machine go.
_SECONDS_SPARE = 120
#: If so many slots in a row close before they are ready, and none is open, none ever will be.
_FAILED_STARTS = 4


@dataclass(frozen=True)
class Greeting:
    """A worker's first call: it sees this very store, and has the engine loaded before it is given a job."""

    store: Store
    marker: str | None

    def __call__(self) -> None:
        if self.marker and not self.store.exists(self.marker):
            raise ClsweepError(_unshared_store(str(self.store), ray.util.get_node_ip_address()))
        import clsweep.engine.train  # noqa: F401


class OnRay:
    one_job_at_a_time = False

    def __init__(
        self, store: Store, scratch: Path, is_private: bool, say: Callable[[str], None], cleanup: ExitStack
    ) -> None:
        self._store, self._scratch, self._is_private, self._say, self._cleanup = (
            store,
            scratch,
            is_private,
            say,
            cleanup,
        )
        self._office: Any = None
        self._wanted = self._failed_starts = 0
        #: By slot: its turn and since when it has been free; its job; why it is about to close.
        self._free: dict[str, tuple[int, float]] = {}
        self._busy: dict[str, Job] = {}
        self._causes: dict[str, str] = {}
        self._leaving: set[str] = set()
        self._outgoing: list[tuple[str, int, bytes | None]] = []
        self._without_since: float | None = None

    def nodes(self) -> list[Nodes]:
        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if self._is_private:
            return [Nodes(alive[0].get("CPU", 0), alive[0].get("GPU", 0), Nodes.here().memory)]
        launcher = Path("~/ray_bootstrap_config.yaml").expanduser()  # where `ray up` leaves its file on the head
        autoscaled = launchable_nodes(YAML(typ="safe").load(launcher)) if launcher.exists() else []
        return autoscaled or [Nodes.having(resources) for resources in alive]

    def precision(self, capacity: Capacity) -> Precision:
        if self._is_private and not capacity.gpus:
            return _best_precision(False)
        asked = ray.remote(_best_precision).options(num_cpus=1, num_gpus=capacity.gpus).remote(bool(capacity.gpus))
        if not ray.wait([asked], timeout=_SECONDS_BEFORE_SAYING_SO)[0]:
            self._say(_waiting_for(capacity))
        try:
            precision: Precision = ray.get(asked)
        except ray.exceptions.RayError as error:
            kind = InputError if isinstance(error, InputError) else ClsweepError
            raise kind(f"A worker could not try its device: {_cause(error)}.") from None
        return precision

    def free_slots(self, capacity: Capacity, wanted: int) -> int:
        if self._office is None:
            self._open(capacity)
        self._wanted, now = wanted, time.monotonic()
        for slot, (turn, since) in list(self._free.items()):
            if len(self._free) + len(self._busy) > wanted and now - since > _SECONDS_SPARE:
                del self._free[slot]
                self._leaving.add(slot)
                self._outgoing.append((slot, turn, None))
        is_without = wanted and not (self._free or self._busy or self._is_private)
        self._without_since = (self._without_since or now) if is_without else None
        if self._without_since and now - self._without_since > _SECONDS_BEFORE_SAYING_SO:
            self._say(_waiting_for(capacity))
            self._without_since = float("inf")
        return len(self._free)

    def start(self, job: Job) -> None:
        slot, (turn, _) = self._free.popitem()  # the one that was free last, so that spare ones stay spare
        self._busy[slot] = job
        self._outgoing.append((slot, turn, pickle.dumps(job)))

    def wait(self, observe: Callable[[Event], None]) -> list[JobEnded]:
        outgoing, self._outgoing, ended = self._outgoing, [], []
        try:
            messages = ray.get(self._office.exchange.remote(outgoing, self._wanted, _SECONDS_A_WAIT))
            ray.get(ray.wait([self._tuning], timeout=0)[0])
        except ray.exceptions.RayError as error:
            raise ClsweepError(f"Ray Tune has stopped: {_cause(error)}. The same command goes on from here.") from None
        for message in messages:
            if isinstance(message, Ready):
                self._free[message.slot], self._failed_starts = (message.turn, time.monotonic()), 0
                ended += [JobEnded(self._busy.pop(message.slot))] if message.slot in self._busy else []
            elif isinstance(message, Crashed):
                self._causes[message.slot] = message.cause
            elif isinstance(message, Closed):
                ended += self._close(message.slot, observe)
            else:
                observe(message)
        return ended

    def wind_down(self, observe: Callable[[Event], None], is_overdue: Callable[[], bool]) -> None:
        self._wanted = 0
        if self._busy:
            self._office.stop.remote()
        with suppress(ClsweepError):  # Ray has gone first, and the earlier checkpoints stand
            while self._busy and not is_overdue():
                self.wait(observe)

    def _close(self, slot: str, observe: Callable[[Event], None]) -> list[JobEnded]:
        cause = self._causes.pop(slot, "its process died")
        if slot in self._busy:
            return [JobEnded(self._busy.pop(slot), cause)]
        if self._free.pop(slot, None) is None and slot not in self._leaving:
            self._failed_starts += 1
            observe(Noted(cause, f"A worker did not start: {cause}"))
            if self._failed_starts >= _FAILED_STARTS and not (self._free or self._busy):
                raise ClsweepError(f"No worker can start: {cause}")
        return []

    def _open(self, capacity: Capacity) -> None:
        name, head = f"office-{uuid.uuid4().hex}", {"node:__internal_head__": 0.001}
        office = ray.remote(Office).options(name=name, num_cpus=0, resources=head, max_concurrency=1_000_000)
        self._office = office.remote(pickle.dumps(self.greeting()))
        bundle = {"CPU": capacity.cpus, **({"GPU": capacity.gpus} if capacity.gpus else {})}
        config = {"office": name, "scratch": str(self._scratch), "workers": capacity.workers, "bundle": bundle}
        self._tuning = self._office.keep_slots.remote(config)

    def greeting(self) -> Callable[[], None]:
        """With a file by which a node can tell that it sees this very store. Nodes that join later look for it too."""
        if self._is_private and self._store.is_local:
            return Greeting(self._store, None)
        marker, look = f".driver-{uuid.uuid4().hex}", ray.remote(Store.exists)
        self._store.write_bytes(marker, b"")
        self._cleanup.callback(self._store.remove, marker)
        seen = {
            look.options(
                num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote(self._store, marker): node["NodeManagerAddress"]
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        }
        for answer, address in seen.items():
            if not ray.get(answer):
                raise InputError(_unshared_store(str(self._store), address))
        return Greeting(self._store, marker)


def _best_precision(on_gpu: bool) -> Precision:
    if not on_gpu:
        return "bf16" if cpu_has_bf16() else "fp32"
    from clsweep.engine.provenance import best_precision, working_gpu

    return best_precision(working_gpu())


def _cause(error: Exception) -> str:
    return str(getattr(error, "cause", None) or error).strip().splitlines()[0].rstrip(".")


def _waiting_for(capacity: Capacity) -> str:
    return f"Waiting for the cluster to give {capacity.workers} × ({capacity.cpus} CPU, {capacity.gpus:g} GPU)."


def _unshared_store(store: str, node: str) -> str:
    return (
        f"The store {store} is the driver's alone: a worker on the node {node} cannot see it."
        " Use a store that all nodes share, such as s3://BUCKET/PREFIX or a mounted file system."
    )
