"""One of clsweep's modules on every node, through srun, which carries lines to all of them and theirs back.

So the nodes need no port or shared file to meet, and when this process ends, however it does, their input ends too.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from clsweep.slurm import environment
from clsweep.slurm.controller import SlurmError, gpus_by_node, missing
from clsweep.store.files import Record

#: Libraries and a site's prologues print lines too.
_MARK = "clsweep-message "
_SECONDS_TO_END = 10


class JobStep:
    def __init__(self, module: str, options: Sequence[str] = ()) -> None:
        """Outside a job, `options` say what srun is to allocate."""
        #: How many tasks there are, unless `options` decide that.
        self.nodes = None if options else int(os.environ["SLURM_JOB_NUM_NODES"])
        self._heard: queue.SimpleQueue[Record | int] = queue.SimpleQueue()
        requests = _whole_shares(os.environ["SLURM_JOB_ID"], self.nodes) if self.nodes else [list(options)]
        self._processes = [_srun(module, request) for request in requests]
        for process in self._processes:
            threading.Thread(target=self._listen, args=(process,), name="srun", daemon=True).start()

    def tell(self, message: Record) -> None:
        for process in self._processes:
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # the end of the messages shows it
                print(json.dumps(message), file=process.stdin, flush=True)

    def messages(self) -> Iterator[Record]:
        """Until every task has ended, or an srun has failed."""
        for _ in self._processes:
            while isinstance(heard := self._heard.get(), dict):
                yield heard
            if heard != 0:
                return

    def close(self, seconds: float = _SECONDS_TO_END) -> None:
        deadline = time.monotonic() + seconds
        for process in self._processes:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.close()
        for process in self._processes:
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.terminate()  # srun then kills the tasks, or gives up its place in the queue
                process.wait()

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        """Passes on its messages, and then its exit status."""
        assert process.stdout is not None
        for line in process.stdout:
            if _MARK in line:
                with suppress(ValueError):  # its task was killed in the middle of it
                    self._heard.put(json.loads(line.partition(_MARK)[2]))
        self._heard.put(process.wait())


def _whole_shares(job: str, nodes: int) -> list[list[str]]:
    """The options of each srun that it takes to give one task on every node all that the job has there."""

    def on(count: int, *options: str) -> list[str]:
        return [f"--nodes={count}", f"--ntasks={count}", "--overlap", "--whole", *options]

    try:
        gpus = gpus_by_node(job)
    except SlurmError as error:
        print(f"Slurm did not say which GPUs the job has, so some may stay idle: {error}", file=sys.stderr)
        gpus = {}
    if not any(gpus.values()):
        return [on(nodes)]
    if len(set(gpus.values())) == 1:
        return [on(nodes, f"--gpus-per-node={max(gpus.values())}")]
    # One srun cannot ask for a different number on each node.
    return [on(1, f"--nodelist={node}", f"--gpus={count}" if count else "--gres=none") for node, count in gpus.items()]


def _srun(module: str, options: Sequence[str]) -> "subprocess.Popen[str]":
    # Whatever the site's defaults, a task is bound to nothing, and outlives the others.
    command = ["srun", "--ntasks-per-node=1", "--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=0", "--wait=0"]
    try:
        # In a session of its own, or Ctrl-C would have srun kill the tasks before they have cleaned up.
        return subprocess.Popen(
            [*command, "--export=ALL", "--input=all", *options, sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment.for_a_step(),
            errors="replace",
            start_new_session=True,
        )
    except FileNotFoundError:
        raise missing("srun") from None


def answer(message: Record) -> None:
    """A task's side. It may be called from a signal handler, where `print` may not."""
    os.write(sys.stdout.fileno(), f"{_MARK}{json.dumps(message)}\n".encode())


def hear() -> Record | None:
    """A task's side. None once the step is closed."""
    line = sys.stdin.readline()
    return json.loads(line) if line else None
