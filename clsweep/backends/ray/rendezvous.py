"""How a job's workers find each other.

Torch's usual meeting point listens on every interface, and asks for no password. Workers on one machine need none.
"""

import os
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from clsweep.backends.ray.session import LOOPBACK_INTERFACE

_UsualBackend: Any = TorchConfig().backend_cls


class Rendezvous(TorchConfig):
    """Through a private file and over loopback, if all workers are on one node. Otherwise Ray Train's own."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(_UsualBackend):
    def on_start(self, workers: Any, config: Rendezvous) -> None:
        if len(set(workers.execute(_node))) > 1:
            super().on_start(workers, config)
            return
        file, count = workers.execute_single(0, _private_file), len(workers)
        ray.get([workers.execute_single_async(rank, _join, config, file, rank, count) for rank in range(count)])


def _node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def _private_file() -> str:
    """In a Ray of our own, it goes with Ray's folder."""
    return str(Path(tempfile.mkdtemp(prefix="clsweep-", dir=os.environ.get("RAY_TMPDIR")), "rendezvous"))


def _join(config: Rendezvous, file: str, rank: int, count: int) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK_INTERFACE, NCCL_SOCKET_IFNAME=LOOPBACK_INTERFACE)
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # as Ray Train does: a lost peer is an error
    store, timeout = dist.FileStore(file, count), timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=count, timeout=timeout)
