"""What one node finds out about itself. It judges nothing, and an error is a fact like any other."""

import os
import platform
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import clsweep
from clsweep.errors import first_line
from clsweep.planning.capacity import Nodes
from clsweep.slurm.environment import NodeResources
from clsweep.store.cache import cache_folder
from clsweep.store.files import Store

_PACKAGES = ("torch", "torchvision", "timm", "ray")
_SECONDS_FOR_A_PROGRAM = 60


@dataclass(frozen=True)
class Facts:
    host: str
    #: Where other nodes could meet it.
    address: str
    free_port: int
    cpus: float
    memory: float | None
    versions: dict[str, str | None]
    #: The GPUs that Slurm gave, that the driver lists, and that torch has computed on.
    granted_gpus: int | None
    listed_gpus: list[str]
    working_gpus: list[str]
    #: The CUDA that torch was built for.
    cuda: str | None
    #: Each is None where all is well.
    torch_problem: str | None
    compiler_problem: str | None
    store_problem: str | None
    cache_problem: str | None
    #: By purpose: a folder and its free bytes.
    disks: dict[str, tuple[str, int]]


def gather(store: Store, marker: str | None) -> Facts:
    """`marker` is a file that the asking machine has put into the store."""
    here, grant, gpus, cuda = Nodes.here(), NodeResources.read(), list[str](), list[str | None]()
    torch_problem = _problem(lambda: _try_torch(gpus, cuda, may_use_gpus=grant is None or grant.gpus > 0))
    folders = {"cache": cache_folder(), "temporary folder": Path(tempfile.gettempdir())}
    folders |= {"store": store.local_path()} if store.is_local else {}
    return Facts(
        host=socket.gethostname(),
        address=socket.gethostname(),
        free_port=_free_port(),
        cpus=here.cpus,
        memory=here.memory,
        versions=versions(),
        granted_gpus=grant.gpus if grant else None,
        listed_gpus=_listed_gpus(),
        working_gpus=gpus,
        cuda=next(iter(cuda), None),
        torch_problem=torch_problem,
        compiler_problem=_problem(_try_compiler),
        store_problem=_problem(lambda: _try_store(store, marker)),
        cache_problem=_problem(_try_cache),
        disks={name: (str(folder), shutil.disk_usage(_existing(folder)).free) for name, folder in folders.items()},
    )


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"Python": platform.python_version(), "clsweep": clsweep.__version__}
    for package in _PACKAGES:
        found[package] = None
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _problem(attempt: Callable[[], None]) -> str | None:
    try:
        attempt()
    except Exception as error:  # drivers, compilers and file systems each fail in their own way
        return first_line(error)
    return None


def _try_torch(gpus: list[str], cuda: list[str | None], may_use_gpus: bool) -> None:
    import torch

    cuda.append(torch.version.cuda)
    for index in range(torch.cuda.device_count() if may_use_gpus else 0):
        ones = torch.ones(8, 8, device=f"cuda:{index}")
        (ones @ ones).sum().item()
        gpus.append(torch.cuda.get_device_name(index))


def _listed_gpus() -> list[str]:
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=_SECONDS_FOR_A_PROGRAM).strip().splitlines()
    return []


def _try_compiler() -> None:
    """As Triton does for `torch.compile`: the same compilers, and Python's headers."""
    if not (compiler := os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise OSError("there is neither gcc nor clang, and CC is not set")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("#include <Python.h>\nint probe(void) { return PY_MAJOR_VERSION; }\n")
        command = [compiler, "probe.c", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-o", "probe.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_SECONDS_FOR_A_PROGRAM)
    if done.returncode:
        raise OSError(done.stderr or f"{compiler} ended with status {done.returncode}")


def _try_store(store: Store, marker: str | None) -> None:
    if marker and not store.exists(marker):
        raise OSError(f"this node sees another {store} than the one where doctor was started")
    name = f".doctor-{uuid.uuid4().hex}"
    try:
        store.create(name, {})  # as a result is written
    finally:
        store.remove(name)


def _try_cache() -> None:
    cache_folder().mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=cache_folder()).close()


def _existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.absolute().parents) if os.access(each, os.F_OK))
