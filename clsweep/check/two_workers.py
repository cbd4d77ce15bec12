"""Two real processes that share each batch, as Ray Train's workers do. They talk over loopback."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.engine.workers import Workers
from clsweep.runs.run import Run
from clsweep.store.files import Store

#: For the other worker, at a collective call. One that never comes took another path through the learner's code.
_SECONDS_TO_WAIT = 60


@contextmanager
def training(runs: list[Run], store: Store) -> Iterator[list[subprocess.Popen[bytes]]]:
    """They start at once, and work while the other checks are made."""
    (job := store.local_path("job")).write_bytes(pickle.dumps((runs, store)))
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment["PYTHONBREAKPOINT"] = "0"  # the terminal belongs to the other checks
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", __name__, job, rank],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for rank in "01"
    ]
    try:
        yield workers
    finally:
        for worker in workers:
            with suppress(ProcessLookupError):
                worker.kill()
            worker.wait()


def _work(job: Path, rank: int) -> None:
    torch.set_num_threads(1)
    rendezvous, timeout = job.with_name("rendezvous").as_uri(), timedelta(seconds=_SECONDS_TO_WAIT)
    dist.init_process_group("gloo", rendezvous, timeout, world_size=2, rank=rank)
    runs, store = pickle.loads(job.read_bytes())
    train_runs(runs, RunWriter(store, Workers.of_process_group(torch.device("cpu"))))


if __name__ == "__main__":
    _work(Path(sys.argv[1]), int(sys.argv[2]))
