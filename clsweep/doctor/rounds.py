"""How the facts of every node reach the command: through srun, which needs no Ray, or through a Ray cluster."""

import base64
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict

from clsweep.doctor.facts import Facts, gather
from clsweep.errors import ClsweepError, StoreError
from clsweep.slurm.step import Step, answer, hear
from clsweep.store.files import Store
from clsweep.sweep.ray_session import ray_session

_SECONDS_FOR_A_NODE = 300


def on_slurm(store: Store, options: Sequence[str]) -> Iterator[Facts]:
    """Within a job, its nodes. With options, those that srun is given."""
    with _marked(store) as marker, closing(Step(__name__, options)) as step:
        step.tell({"store": base64.b64encode(pickle.dumps(store)).decode(), "marker": marker})
        answered, asked = 0, 1
        for message in step.messages():
            answered, asked = answered + 1, step.nodes or message["nodes"]
            yield Facts(**message["facts"])
    if answered < asked:
        raise ClsweepError(
            "Not every node answered, and srun has said why. Each must see this Python environment at the same path."
        )


def on_ray(store: Store, address: str) -> Iterator[Facts]:
    with _marked(store) as marker, ray_session(address):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # It reserves nothing, so that it runs beside a sweep, and is shown the GPUs all the same.
        unhidden = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
        task = ray.remote(num_cpus=0, runtime_env=unhidden)(gather)
        asked = {
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                store, marker
            ): node["NodeManagerAddress"]
            for node in ray.nodes()
            if node["Alive"]
        }
        silent = []
        for reply, node in asked.items():
            try:
                yield ray.get(reply, timeout=_SECONDS_FOR_A_NODE)
            except ray.exceptions.RayError as error:
                silent.append(f"{node} ({(str(error).strip() or type(error).__name__).splitlines()[-1]})")
    if silent:
        raise ClsweepError(f"These nodes did not answer: {', '.join(silent)}. Is this clsweep installed on them?")


@contextmanager
def _marked(store: Store) -> Iterator[str | None]:
    marker: str | None = None
    with suppress(StoreError):  # the nodes will say so
        store.write_bytes(name := f".doctor-{uuid.uuid4().hex}", b"")
        marker = name
    try:
        yield marker
    finally:
        if marker:
            store.remove(marker)


def _as_a_task() -> None:
    if order := hear():
        facts = gather(pickle.loads(base64.b64decode(order["store"])), order["marker"])
        answer({"facts": asdict(facts), "nodes": int(os.environ["SLURM_STEP_NUM_TASKS"])})


if __name__ == "__main__":
    _as_a_task()
