"""Real Ray with many slots of jobs that only sleep: how busy the slots are kept, and what they cost the head.

The cluster is a head with no CPU and several nodes, on this machine's loopback, with more CPUs declared than it has.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import psutil

from clsweep.backends.ray.session import LOOPBACK, environment, guarded_home, ray_session
from clsweep.backends.stop import Stop
from clsweep.engine.events import Ended, Event, Noted
from clsweep.planning.capacity import Capacity
from clsweep.planning.requests import Request
from clsweep.planning.states import RunStates
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.sweep.claims import Claims
from clsweep.sweep.queue import RequestQueue
from clsweep.sweep.sweep import Sweep

SLOTS_A_NODE = 16


@dataclass(frozen=True)
class Sleep:
    """Stands for a job."""

    requests: list[Request]
    store: Store
    capacity: Capacity
    seconds: tuple[float, float]
    features, until = None, 1.0

    @property
    def runs(self) -> list[Any]:
        return [request.run for request in self.requests]

    def connect(self) -> None:
        """It needs no torch."""

    def perform(self, _workers: None, announce: Callable[[Event], None], _stopping: object) -> None:
        [run], began = self.runs, time.time()
        announce(Noted("began", run.key))
        time.sleep(random.Random(run.key).uniform(*self.seconds))
        announce(Noted("slept", json.dumps([began, time.time(), os.getpid()])))
        announce(Ended(run.key))


@dataclass
class Sleepers:
    """The source and the watcher. It gives runs until all slots have been open for `seconds`."""

    slots: int
    seconds: float
    measure: Callable[[], dict[str, float]]
    spans: list[list[float]] = field(default_factory=list)
    full_at: float | None = None
    memory: dict[str, float] = field(default_factory=dict)
    given: int = 0
    begun: int = 0

    @property
    def unasked(self) -> int:
        return 0 if self.full_at and time.time() > self.full_at + self.seconds else self.slots

    @property
    def is_over(self) -> bool:
        return not self.unasked and len(self.spans) == self.given

    def ask(self, free: int, slots: int) -> list[Request]:
        numbers = range(self.given, self.given + min(free, self.unasked))
        self.given += len(numbers)
        runs: list[Any] = [SimpleNamespace(key=str(number), cohort_key=number, cheap_keys=()) for number in numbers]
        return list(map(Request, runs))

    def tell(self, settled: Sequence[Request]) -> None:
        if not (self.unasked or self.memory):
            self.memory = self.measure()

    def begin(self, *_: object) -> None: ...

    def observe(self, event: Event) -> None:
        if isinstance(event, Noted) and event.topic == "slept":
            self.spans.append(json.loads(event.message))
        elif isinstance(event, Noted) and event.topic == "began":
            self.begun += 1
            self.full_at = self.full_at or (time.time() if self.begun - len(self.spans) >= self.slots else None)
        elif isinstance(event, Noted):
            self.log(event.message)

    def log(self, message: str) -> None:
        print(message)

    def busy(self) -> float:
        assert self.full_at is not None
        start, stop = self.full_at, self.full_at + self.seconds
        return (
            sum(max(0, min(end, stop) - max(began, start)) for began, end, _ in self.spans) / self.slots / self.seconds
        )

    def gaps(self) -> list[float]:
        """The seconds between two jobs in one process."""
        pairs = pairwise(sorted(self.spans, key=lambda span: (span[2], span[0])))
        return [after[0] - before[1] for before, after in pairs if before[2] == after[2]]


@contextmanager
def local_cluster(home: Path, slots: int) -> Iterator[Any]:
    with environment({**LOOPBACK, "RAY_TMPDIR": str(home)}), guarded_home(home):
        from ray.cluster_utils import Cluster

        small = {"object_store_memory": 100_000_000}
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
        try:
            for first in range(0, slots, SLOTS_A_NODE):
                cluster.add_node(num_cpus=min(SLOTS_A_NODE, slots - first), **small)
            yield cluster
        finally:
            cluster.shutdown()


def memory_of(nodes: list[Any]) -> tuple[float, int]:
    """Megabytes that are the processes' own, and their number."""
    roots = [psutil.Process(each.process.pid) for node in nodes for own in node.all_processes.values() for each in own]
    sizes = []
    for process in {each for root in roots for each in (root, *root.children(recursive=True))}:
        with suppress(psutil.Error):
            sizes.append(process.memory_full_info().uss / 1e6)
    return sum(sizes), len(sizes)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--slots", type=int, default=64)
    options.add_argument("--seconds", type=float, default=90, help="how long to measure once all slots are open")
    options.add_argument("--jobs", type=float, nargs=2, default=(10, 30), help="the shortest and longest, in seconds")
    arguments = options.parse_args()
    with ExitStack() as stack:
        home = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="cl", dir="/tmp", ignore_cleanup_errors=True))
        )
        cluster, store = stack.enter_context(local_cluster(home, arguments.slots)), Store(home / "store")
        scratch = stack.enter_context(ray_session(cluster.address))
        from clsweep.backends.ray.backend import RayBackend

        def measure() -> dict[str, float]:
            (head, processes), (nodes, _) = memory_of([cluster.head_node]), memory_of(list(cluster.worker_nodes))
            head += psutil.Process().memory_full_info().uss / 1e6
            return {"head_mb": head, "head_processes": processes + 1, "nodes_mb": nodes}

        before, began, sleepers = measure(), time.time(), Sleepers(arguments.slots, arguments.seconds, measure)
        job = partial(Sleep, store=store, capacity=Capacity(1, 1, 0, arguments.slots, None), seconds=arguments.jobs)
        machines: Any = SimpleNamespace(slots=arguments.slots, job=job)
        claims, results, queue = (
            stack.enter_context(closing(Claims(store))),
            Results(store),
            RequestQueue(lambda _: 1, 1),
        )
        sweep = Sweep(sleepers, queue, machines, results, RunStates(results), claims, cast(Any, sleepers))
        RayBackend(store, scratch, cluster.address, Stop(), print).run(sweep)
    assert sleepers.full_at is not None
    grown = {
        f"{name}_a_slot": (sleepers.memory[name] - before[name]) / arguments.slots for name in ("head_mb", "nodes_mb")
    }
    figures = {"slots": arguments.slots, "jobs": sleepers.given, "seconds_to_open": sleepers.full_at - began}
    gaps = sleepers.gaps()
    figures |= {"median_gap": statistics.median(gaps), "longest_gap": max(gaps), "workers": sleepers.given - len(gaps)}
    print(json.dumps(figures | {"busy": sleepers.busy(), "before": before, "after": sleepers.memory} | grown, indent=1))


if __name__ == "__main__":
    import benchmarks.slots  # a worker finds `Sleep` only under this name

    benchmarks.slots.main()
