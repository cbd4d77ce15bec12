"""A Ray cluster made of a Slurm job's nodes: what srun starts on each. It ends its own processes, and no others."""

import os
import shutil
import signal
import socket
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from clsweep.errors import ClsweepError
from clsweep.planning.capacity import Nodes
from clsweep.slurm.grant import Grant
from clsweep.slurm.step import answer, hear
from clsweep.store.scratch import scratch_folder
from clsweep.sweep.ray_session import OBJECT_STORE_BYTES, end_processes, ray_folder
from clsweep.sweep.slurm_notices import NOTICES, deaf_children

_SECONDS_BETWEEN_LOOKS = 2


def main() -> None:
    host = socket.gethostname()
    for number in NOTICES:  # a pre-emption's first warning goes to steps alone
        signal.signal(number, lambda received, _: answer({"host": host, "signal": received}))
    answer({"host": host, "launcher": os.environ.get("SLURM_LAUNCH_NODE_IPADDR")})
    with ExitStack() as stack:
        try:
            import ray  # noqa: F401 (while the head starts)

            if (order := hear()) is None:
                return
            _mirror(Path(order["scratch"]), stack)
            scratch = stack.enter_context(scratch_folder())
            stack.callback(lambda: end_processes(scratch, psutil.Process().children(recursive=True)))
            with deaf_children():
                node = _join(order["head"], scratch)
        except Exception as error:  # Ray raises bare ones
            answer({"host": host, "problem": (str(error).strip() or type(error).__name__).splitlines()[0]})
            return
        answer({"host": host})
        threading.Thread(target=_watch, args=(node, host), daemon=True).start()
        hear()


def _mirror(folder: Path, stack: ExitStack) -> None:
    """Tune and Train write to the path of the driver's scratch folder on every node."""
    try:
        folder.mkdir(0o700, parents=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
    except FileExistsError:
        if folder.lstat().st_uid != os.getuid():
            raise ClsweepError(f"{folder} is another user's.") from None


def _join(head: str, scratch: Path) -> Any:
    """Not by `ray start`, which has fixed ports, and finds its address by aiming a socket at a public one."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    address, here, grant = _address_towards(head), Nodes.here(), Grant.read()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)  # or gloo takes what the node's name resolves to
    parameters = RayParams(
        gcs_address=head,
        node_ip_address=address,
        num_cpus=here.cpus,
        num_gpus=grant.gpus if grant else 0,
        memory=here.memory,
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=ray_folder(scratch),
        dashboard_agent_listen_port=0,
        include_log_monitor=False,
    )
    return Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=True)


def _address_towards(head: str) -> str:
    """Connecting a datagram socket only looks the route up."""
    host, _, port = head.rpartition(":")
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host.strip("[]"), int(port)))
        return str(probe.getsockname()[0])


def _watch(node: Any, host: str) -> None:
    while not node.dead_processes():
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    answer({"host": host, "problem": "its raylet has ended"})


if __name__ == "__main__":
    main()
