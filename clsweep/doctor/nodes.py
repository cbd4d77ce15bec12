"""How every node is asked: through srun, which needs no Ray, or through a Ray cluster.

Each way gives the nodes' facts as they come, and then the finding on a collective among them.
"""

import base64
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from clsweep.backends.ray.session import ray_session
from clsweep.backends.slurm.node import use_interface_towards
from clsweep.doctor.collective import parts_for, take_part
from clsweep.doctor.facts import Facts, gather
from clsweep.doctor.findings import Finding, of_collective
from clsweep.errors import ClsweepError, StoreError
from clsweep.slurm.step import JobStep, answer, hear
from clsweep.store.files import Store

_SECONDS_FOR_A_NODE = 300


def here(store: Store) -> Iterator[Facts | Finding]:
    yield (facts := gather(store, None))
    [part] = parts_for([facts])
    yield of_collective(part, [take_part(**part)])


def on_slurm(store: Store, options: Sequence[str]) -> Iterator[Facts | Finding]:
    """Within a job, its nodes. With options, those that srun is given."""
    with _marked(store) as marker, closing(JobStep(__name__, options)) as step:
        step.tell({"store": base64.b64encode(pickle.dumps(store)).decode(), "marker": marker})
        nodes, messages = dict[str, Facts](), step.messages()
        for message in messages:
            yield nodes.setdefault(message["task"], Facts(**message["facts"]))
            if len(nodes) == (step.nodes or message["nodes"]):
                break
        else:
            raise ClsweepError(
                "Not every node answered, and srun has said why. Each must see this Python environment at the same"
                " path."
            )
        step.tell(dict(zip(nodes, parts := parts_for(list(nodes.values())), strict=True)))
        problems = [message["problem"] for message in islice(messages, len(nodes))]
        yield of_collective(parts[0], problems + ["a node did not answer"] * (len(nodes) - len(problems)))


def on_ray(store: Store, address: str) -> Iterator[Facts | Finding]:
    with _marked(store) as marker, ray_session(address):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        def on(node: dict[str, Any], function: Any) -> Any:
            """It reserves nothing, so that it runs beside a sweep, and is shown the GPUs all the same."""
            unhidden = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
            place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            return ray.remote(num_cpus=0, runtime_env=unhidden, scheduling_strategy=place)(function)

        asked = [(node, on(node, gather).remote(store, marker)) for node in ray.nodes() if node["Alive"]]
        workers, silent = [], []
        for node, reply in asked:
            try:
                yield (facts := ray.get(reply, timeout=_SECONDS_FOR_A_NODE))
            except ray.exceptions.RayError as error:
                cause = (str(error).strip() or type(error).__name__).splitlines()[-1]
                silent.append(f"{node['NodeManagerAddress']} ({cause})")
            else:
                workers += [(node, replace(facts, address=node["NodeManagerAddress"]))] * ("CPU" in node["Resources"])
        if silent:
            raise ClsweepError(f"These nodes did not answer: {', '.join(silent)}. Is this clsweep installed on them?")
        if parts := parts_for([facts for _, facts in workers]):
            replies = [on(node, take_part).remote(**part) for (node, _), part in zip(workers, parts, strict=True)]
            yield of_collective(parts[0], ray.get(replies))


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
    task = uuid.uuid4().hex
    if request := hear():
        facts = gather(pickle.loads(base64.b64decode(request["store"])), request["marker"])
        answer({"task": task, "facts": asdict(facts), "nodes": int(os.environ["SLURM_STEP_NUM_TASKS"])})
    if request and (parts := hear()):
        if meeting := parts[task]["meeting"]:
            with suppress(OSError):  # as a job's node does. If it fails, the collective says why
                use_interface_towards(os.environ.get("SLURM_LAUNCH_NODE_IPADDR") or meeting[0])
        answer({"problem": take_part(**parts[task])})


if __name__ == "__main__":
    _as_a_task()
