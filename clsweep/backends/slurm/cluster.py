"""A Ray cluster made of a Slurm job's nodes: the driver's side. The head is the driver's own, and trains nothing."""

import ipaddress
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from clsweep.backends.ray.session import OWN_CLUSTER, environment, ray_session
from clsweep.backends.slurm.notices import SECONDS_AFTER_A_SIGNAL, deaf_children
from clsweep.backends.stop import Reason, Stop
from clsweep.errors import ClsweepError
from clsweep.slurm.step import JobStep
from clsweep.store.files import Record

#: Memory is Slurm's to enforce. Ray would kill this job's workers when other jobs fill the node.
_ON_SHARED_NODES = {"RAY_memory_monitor_refresh_ms": "0"}


@contextmanager
def slurm_session(stop: Stop) -> Iterator[Path]:
    """Like `ray_session`."""
    with ExitStack() as stack:
        stack.enter_context(environment(_ON_SHARED_NODES))
        with environment(OWN_CLUSTER):  # the token travels in the step's environment, which only its owner can read
            step = stack.enter_context(closing(JobStep("clsweep.backends.slurm.node")))
        messages = step.messages()
        hellos = _from_every_node(messages, stop)
        with deaf_children():
            scratch = stack.enter_context(ray_session(None, head=head_address(hellos, socket.gethostname())))
        import ray

        step.tell({"head": ray.get_runtime_context().gcs_address})
        _from_every_node(messages, stop)
        threading.Thread(target=_listen, args=(messages, stop), name="slurm-nodes", daemon=True).start()
        yield scratch


def head_address(hellos: list[Record], host: str) -> str:
    """The address that Slurm knows this machine by. Its own name may resolve to loopback, or to the wrong network."""
    if all(hello["host"] == host for hello in hellos):
        return "127.0.0.1"
    seen = [hello["launcher"] for hello in sorted(hellos, key=lambda hello: hello["host"] == host)]
    usable = (each for each in map(ipaddress.ip_address, filter(None, seen)) if not each.is_loopback)
    return str(next((each for each in usable if not each.is_unspecified), None) or socket.gethostbyname(host))


def _from_every_node(messages: Iterator[Record], stop: Stop) -> list[Record]:
    answers = []
    for message in messages:
        if "problem" in message:
            raise ClsweepError(f"Ray did not start on {message['host']}: {message['problem']}")
        if "signal" in message:
            stop.request(Reason.signal, SECONDS_AFTER_A_SIGNAL)
        else:
            answers.append(message)
        if len(answers) == int(os.environ["SLURM_JOB_NUM_NODES"]):
            return answers
    raise ClsweepError("Ray did not start on every node: srun has ended. `clsweep doctor` checks the nodes.")


def _listen(messages: Iterator[Record], stop: Stop) -> None:
    for message in messages:
        stop.request(Reason.signal if "signal" in message else Reason.fault, SECONDS_AFTER_A_SIGNAL)
    stop.request(Reason.fault, 0)
