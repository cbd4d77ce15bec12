"""What a Ray cluster has to offer, and the sweep on it."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ruamel.yaml import YAML

from clsweep.backends import JobSource
from clsweep.backends.ray.searcher import SECONDS_BEFORE_SAYING_SO, SweepSearcher, run_on_tune, waiting_for
from clsweep.backends.ray.trainable import unshared_store
from clsweep.backends.stop import Stop
from clsweep.errors import ClsweepError, InputError, first_line
from clsweep.planning.capacity import Capacity, Nodes, cpu_has_bf16, launchable_nodes
from clsweep.slurm.environment import SLURM
from clsweep.store.files import Store
from clsweep.train_settings import Precision


@dataclass(frozen=True)
class RayBackend:
    store: Store
    scratch: Path
    #: None for a private Ray.
    address: str | None
    stop: Stop
    log: Callable[[str], None]

    def nodes(self) -> list[Nodes]:
        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if self.address is None:  # Ray knows of a container's limits, but not of Slurm's
            here = Nodes.here()
            return [Nodes(min(alive[0].get("CPU", 0), here.cpus), alive[0].get("GPU", 0), here.memory)]
        launcher = Path("~/ray_bootstrap_config.yaml").expanduser()  # where `ray up` leaves its file on the head
        autoscaled = launchable_nodes(YAML(typ="safe").load(launcher)) if launcher.exists() else []
        return autoscaled or [Nodes.having(resources) for resources in alive]

    def precision(self, capacity: Capacity) -> Precision:
        if self.address is None and not capacity.gpus:
            return _best_precision(False)
        asked = ray.remote(_best_precision).options(num_cpus=1, num_gpus=capacity.gpus).remote(bool(capacity.gpus))
        if not ray.wait([asked], timeout=SECONDS_BEFORE_SAYING_SO)[0]:
            self.log(waiting_for(capacity))
        try:
            precision: Precision = ray.get(asked)
        except ray.exceptions.RayError as error:
            kind = InputError if isinstance(error, InputError) else ClsweepError
            raise kind(f"A worker could not try its device: {_cause(error)}.") from None
        return precision

    def run(self, sweep: JobSource) -> None:
        with self._marked_store() as marker:
            searcher = SweepSearcher(sweep, self.stop, str(self.scratch), marker, self.address in (None, SLURM))
            try:
                run_on_tune(searcher, str(self.scratch))
            except (ray.exceptions.RayError, ray.tune.TuneError) as error:
                if not self.stop.is_due():  # otherwise Ray has gone first, and the earlier checkpoints stand
                    message = f"Ray Tune has stopped: {_cause(error)}. The same command goes on from here."
                    raise ClsweepError(message) from None

    @contextmanager
    def _marked_store(self) -> Iterator[str | None]:
        """A file by which a node can tell that it sees this very store. Nodes that join later look for it too."""
        if self.address is None and self.store.is_local:
            yield None
            return
        marker, look = f".driver-{uuid.uuid4().hex}", ray.remote(num_cpus=0)(Store.exists)
        self.store.write_bytes(marker, b"")
        try:
            nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
            answers = [look.options(scheduling_strategy=place).remote(self.store, marker) for place in places]
            for node, answer in zip(nodes, answers, strict=True):
                if not ray.get(answer):
                    raise InputError(unshared_store(str(self.store), node["NodeManagerAddress"]))
            yield marker
        finally:
            self.store.remove(marker)


def _best_precision(on_gpu: bool) -> Precision:
    if not on_gpu:
        return "bf16" if cpu_has_bf16() else "fp32"
    from clsweep.engine.provenance import best_precision, working_gpu

    return best_precision(working_gpu())


def _cause(error: Exception) -> str:
    return first_line(getattr(error, "cause", None) or error)
