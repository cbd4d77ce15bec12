"""A Ray cluster made of a Slurm job's nodes: what srun starts on each. It ends its own processes, and no others."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO

import psutil

from clsweep.backends.ray.session import BEYOND_LOOPBACK, OBJECT_STORE_BYTES, end_processes
from clsweep.backends.slurm.notices import NOTICES, deaf_children
from clsweep.planning.capacity import Nodes
from clsweep.slurm.environment import NodeResources
from clsweep.slurm.step import answer, hear
from clsweep.store.cache import scratch_folder

_SECONDS_BETWEEN_LOOKS = 0.2
#: The `ray` command. It joins a head only with this variable at 1, at which its agents would probe a public address.
_RAY = f"import os; from ray.scripts.scripts import main; os.environ['{BEYOND_LOOPBACK}'] = '0'; main()"


def main() -> None:
    host = socket.gethostname()
    for number in NOTICES:  # a pre-emption's first warning goes to steps alone
        signal.signal(number, lambda received, _: answer({"host": host, "signal": received}))
    answer({"host": host, "launcher": os.environ.get("SLURM_LAUNCH_NODE_IPADDR")})
    if (message := hear()) is None:
        return
    with scratch_folder() as scratch, (scratch / "ray-start.log").open("w+") as log:
        try:
            with deaf_children():
                ray_start = _start(message["head"], scratch, log)
            threading.Thread(target=_watch, args=(ray_start, scratch, host), daemon=True).start()
            hear()
        except OSError as error:
            answer({"host": host, "problem": str(error)})
        finally:
            end_processes(scratch, psutil.Process().children(recursive=True))


def _start(head: str, scratch: Path, log: IO[str]) -> "subprocess.Popen[bytes]":
    address, here, grant = (
        use_interface_towards(head.rpartition(":")[0].strip("[]")),
        Nodes.here(),
        NodeResources.read(),
    )
    options = {
        "address": head,
        "node-ip-address": address,
        "num-cpus": here.cpus,
        "num-gpus": grant.gpus if grant else 0,
        "memory": here.memory,
        "object-store-memory": OBJECT_STORE_BYTES,
        "temp-dir": scratch / "ray",
        # No port is fixed, as other jobs may share the node.
        **dict.fromkeys(["dashboard-agent-listen-port", "min-worker-port", "max-worker-port"], 0),
    }
    if address == "127.0.0.1":  # Ray would replace this by its outward address. To Linux, 0.0.0.0 means the same
        options["address"] = f"0.0.0.0:{head.rpartition(':')[2]}"
        del options["node-ip-address"]
    command = [sys.executable, "-P", "-c", _RAY, "start", "--block"]
    return subprocess.Popen(
        [*command, *(f"--{name}={value}" for name, value in options.items())],
        env=os.environ | {BEYOND_LOOPBACK: "1", "RAY_TMPDIR": str(scratch)},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
    )


def _watch(ray_start: "subprocess.Popen[bytes]", scratch: Path, host: str) -> None:
    while ray_start.poll() is None and not (scratch / "ray" / "ray_current_cluster").exists():
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if ray_start.poll() is None:
        answer({"host": host})
    ray_start.wait()
    said = (scratch / "ray-start.log").read_text().strip().splitlines()
    answer({"host": host, "problem": said[-1] if said else "`ray start` has ended"})


def use_interface_towards(host: str) -> str:
    """Gives this node's address there. Gloo would otherwise take what the node's name resolves to."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 1))  # for a datagram socket, this only looks the route up
        address = str(probe.getsockname()[0])
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    return address


if __name__ == "__main__":
    main()
