"""An all-reduce among processes like a job's workers. A wrong interface or a small /dev/shm shows only in one."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clsweep.backends.ray.session import LOOPBACK_INTERFACE
from clsweep.doctor.facts import Facts
from clsweep.errors import first_line
from clsweep.store.files import Record

SECONDS_TO_WAIT = 120


def parts_for(nodes: Sequence[Facts]) -> list[Record]:
    """For each node, the arguments of `take_part`: a process for each GPU, or else two or more on the CPUs."""
    gpus = [len(node.working_gpus) for node in nodes]
    backend = "nccl" if all(gpus) and sum(gpus) > 1 else "gloo"
    counts = gpus if backend == "nccl" else [1 if len(nodes) > 1 else 2] * len(nodes)
    meeting = [nodes[0].address, nodes[0].free_port] if len(nodes) > 1 else None
    return [
        {"backend": backend, "first": sum(counts[:at]), "count": count, "world": sum(counts), "meeting": meeting}
        for at, count in enumerate(counts)
    ]


def take_part(backend: str, first: int, count: int, world: int, meeting: list[str] | None) -> str | None:
    """This node's part, in processes that can be ended if they hang. Gives what went wrong."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(count) as pool:
        url = f"tcp://{meeting[0]}:{meeting[1]}" if meeting else Path(folder, "rendezvous").as_uri()
        alone = {} if meeting else {"GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE, "NCCL_SOCKET_IFNAME": LOOPBACK_INTERFACE}

        def attempt(device: int) -> str | None:
            command = [sys.executable, "-P", "-m", __name__, json.dumps([backend, url, first + device, world, device])]
            try:
                done = subprocess.run(
                    command, env=os.environ | alone, capture_output=True, text=True, timeout=SECONDS_TO_WAIT
                )
            except subprocess.TimeoutExpired:
                return f"no answer within {SECONDS_TO_WAIT} seconds"
            said = (done.stdout or done.stderr).strip().splitlines() or [f"status {done.returncode}"]
            return said[-1].rstrip(".") if done.returncode else None

        return next(filter(None, list(pool.map(attempt, range(count)))), None)


def _all_reduce(backend: str, url: str, rank: int, world: int, device: int) -> None:
    import torch
    import torch.distributed as dist

    if backend == "nccl":
        torch.cuda.set_device(device)
    try:
        dist.init_process_group(backend, url, world_size=world, rank=rank)
        dist.all_reduce(total := torch.ones(1, device="cuda" if backend == "nccl" else "cpu"))
    except RuntimeError as error:
        sys.exit(f"{socket.gethostname()}: {first_line(error)}")
    if total.item() != world:
        sys.exit(f"the sum is {total.item():g}, not {world}")
    dist.destroy_process_group()


if __name__ == "__main__":
    _all_reduce(*json.loads(sys.argv[1]))
