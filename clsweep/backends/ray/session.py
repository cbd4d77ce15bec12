"""Joining a Ray cluster, or starting a private one that stays on loopback and ends with the command."""

import io
import json
import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from clsweep.errors import ClsweepError, InputError, first_line
from clsweep.imports import long_imports
from clsweep.slurm.environment import NodeResources, visible_gpus
from clsweep.store.cache import scratch_folder
from clsweep.torch_environment import torch_environment

#: Despite its name, this works on Linux too: at 0, Ray stays on loopback unless it is given an address.
BEYOND_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
#: Ray announces each lost worker or node in a paragraph, where the sweep takes a line.
_LOSSES = r"A worker died|Raylet is terminated|The node with node id|Task StopSignal|\[.*\] \((gcs_server|raylet)\)"
# Ray reads most of these as it is imported.
_DRIVER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # as in newer releases, which older ones warn of
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_SCHEDULER_EVENTS": "0",  # `ray monitor` shows them, and without repeats
    "RAY_DEDUP_LOGS_SKIP_REGEX": _LOSSES,
    # Ray would take two workers' lines for one, if they differ only in their numbers.
    "RAY_DEDUP_LOGS_ALLOW_REGEX": f"^(?!{_LOSSES})",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Nothing is ever restored from Tune's own snapshots.
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    # The searcher sets the limit. Tune would otherwise start one actor at a time, and an autoscaler one machine.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # Otherwise Tune itself would start a pre-empted trial again, without telling the sweep.
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",
}
_WORKERS = {
    # It would have every library in a worker log at INFO.
    "RAY_TRAIN_ENABLE_WORKER_STRUCTURED_LOGGING": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    # An autoscaler may wait for days for spot machines.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1000000",
}
_PRIVATE = {
    BEYOND_LOOPBACK: "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_enable_metrics_collection": "false",
    # Workers have their own environment, so Ray could not use ones that it started ahead of time.
    "RAY_enable_worker_prestart": "false",
    "RAY_prestart_worker_first_driver": "false",
    # Many slots that start at once on a busy machine can take over the usual minute.
    "RAY_worker_register_timeout_seconds": "600",
    # By default, any other program on the machine would starve the training.
    "RAY_worker_niceness": "0",
}
_TOKEN = secrets.token_hex(32)  # Ray reads it once in a process
#: For any Ray that a command starts. Its head also needs `guarded_home`.
OWN_CLUSTER = {**_DRIVER, **_PRIVATE, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
#: For one that must stay on this machine.
LOOPBACK = {**OWN_CLUSTER, "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE}
#: A head that was started a moment ago may not listen yet.
SECONDS_TO_LISTEN = 30.0
OBJECT_STORE_BYTES = 100_000_000  # nothing large passes through Ray
_NODE: dict[str, Any] = {
    "include_dashboard": False,
    "object_store_memory": OBJECT_STORE_BYTES,
    "logging_level": logging.CRITICAL,
}
_SECONDS_TO_DIE = 2
#: The environment as it was when this process imported Ray.
_as_imported: dict[str, str | None] = {}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def guarded_home(folder: Path) -> Iterator[None]:
    """Ray's head asks three clouds' metadata addresses where it is, unless its home holds a cluster configuration."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    with environment({"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}):
        yield


@contextmanager
def ray_session(
    address: str | None, head: str | None = None, meanwhile: Callable[[], None] = lambda: None
) -> Iterator[Path]:
    """Gives a scratch folder on this machine.

    Args:
        address: Of a cluster to join. Without one, Ray is started.
        head: An address on which this Ray waits for nodes to do the work.
        meanwhile: Called first. A Ray that is to stay on this machine starts during the call.
    """
    private = {} if address else OWN_CLUSTER if head else LOOPBACK
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        was_imported, setting = "ray" in sys.modules, os.environ.get(BEYOND_LOOPBACK)
        stack.enter_context(environment(_DRIVER | private))
        starting = stack.enter_context(_head_process(scratch)) if private is LOOPBACK else None
        meanwhile()
        _as_imported.setdefault(BEYOND_LOOPBACK, setting if was_imported else os.environ.get(BEYOND_LOOPBACK))
        with long_imports():
            import ray

            if starting:
                import ray.tune  # in the time that Ray still needs

        if ray.is_initialized():
            raise InputError("This process has already joined Ray. Call ray.shutdown() first, or run in process.")
        if starting:
            stack.callback(ray.shutdown)
        else:
            stack.callback(_shut_down, scratch, set(psutil.Process().children(recursive=True)))
        terminate = signal.getsignal(signal.SIGTERM)
        if address:
            _join(address)
        else:
            _start(scratch, head, starting)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, terminate)  # Ray's own handler dumps a native stack
        yield scratch


def _runtime_env(variables: dict[str, str]) -> dict[str, Any]:
    return {"env_vars": _WORKERS | torch_environment() | variables, "worker_process_setup_hook": f"{__name__}.mute"}


def mute() -> None:
    """The driver prints what any of Ray's processes prints. Only a job is to be heard, and not Ray's own helpers."""
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    # A debugger finds no terminal here and quits, which fails its run. Ray's own would wait on a port for ever.
    sys.stdin, sys.breakpointhook = io.StringIO(), _quit_debugging


def _quit_debugging(*_: object, **__: object) -> None:
    raise BdbQuit


@contextmanager
def unmuted() -> Iterator[None]:
    out, err = (open(number, "w", 1, errors="backslashreplace", closefd=False) for number in (1, 2))  # noqa: SIM115
    with redirect_stdout(out), redirect_stderr(err):
        yield
    out.flush()


def _join(address: str) -> None:
    import ray

    if address == "local" or "://" in address:
        raise InputError(
            f"--address takes `auto`, `slurm` or HOST:PORT, on one of the cluster's own nodes, not {address}."
        )
    try:
        _wait_for_the_head(address)
        ray.init(address, runtime_env=_runtime_env({}), logging_level=logging.CRITICAL)
    except Exception as error:  # refused, unauthenticated, another version, not an address
        raise InputError(f"Cannot join the Ray cluster at {address}: {first_line(error)}.") from None


def _wait_for_the_head(address: str) -> None:
    """Where nothing listens, Ray itself would go on trying for many minutes."""
    if address == "auto":  # as `ray.init` documents it
        latest = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir(), "ray", "ray_current_cluster")
        address = os.environ.get("RAY_ADDRESS") or (latest.read_text().strip() if latest.exists() else address)
    head, deadline = urlsplit(f"//{address}"), time.monotonic() + SECONDS_TO_LISTEN
    while head.port is not None:
        try:
            socket.create_connection((head.hostname, head.port), timeout=10).close()
            return
        except OSError as error:
            if time.monotonic() >= deadline:
                raise ConnectionError(f"nothing answers at {head.netloc} ({error}).") from None
        time.sleep(1)


def usable_gpus() -> int | None:
    """None if Ray may count them. It knows nothing of Slurm's grant, and takes the customary -1 for a device."""
    return grant.gpus if (grant := NodeResources.read()) else 0 if visible_gpus() == 0 else None


@contextmanager
def _head_process(scratch: Path) -> Iterator[Callable[[], str]]:
    """Gives a function that waits for its Ray's address. `ray.init` blocks, and needs another home than ours."""
    options = json.dumps(_NODE | {"num_gpus": usable_gpus()})
    command, log = [sys.executable, "-P", str(Path(__file__).with_name("head.py")), options], scratch / "head.log"
    with _within(scratch), log.open("w") as errors:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)

    def address() -> str:
        assert process.stdout is not None
        answer = json.loads(process.stdout.readline() or "{}")
        if "address" not in answer:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ClsweepError(answer.get("problem") or last_words or "its process died")
        return str(answer["address"])

    with process:
        holder = psutil.Process(process.pid)
        try:
            yield address
        finally:
            holder.suspend()  # or it could start a process that is not on the list
            end_processes(scratch, [holder, *holder.children(recursive=True)])


@contextmanager
def _within(scratch: Path) -> Iterator[None]:
    """For starting a head. Ray opens its folder to every user, so it gets one inside ours."""
    with guarded_home(scratch), environment({"RAY_TMPDIR": str(scratch)}):
        yield


def _start(scratch: Path, head: str | None, starting: Callable[[], str] | None) -> None:
    import ray

    if _as_imported[BEYOND_LOOPBACK] != "0":
        raise ClsweepError(
            "Ray was imported before clsweep could keep it on loopback. Import it later, set"
            f" {BEYOND_LOOPBACK}=0 first, or run in process."
        )
    workers = _runtime_env({BEYOND_LOOPBACK: "0", "HOME": str(Path.home())})  # for credentials and caches
    try:
        if starting:
            with environment({"RAY_TMPDIR": str(scratch)}):
                ray.init(starting(), runtime_env=workers, logging_level=logging.CRITICAL)
        else:
            with _within(scratch):
                ray.init("local", runtime_env=workers, _node_ip_address=head, num_cpus=0, num_gpus=0, **_NODE)
    except Exception as error:  # Ray raises a bare one when a busy machine is slow to start it
        raise ClsweepError(f"Ray did not start: {first_line(error)}. --in-process needs no Ray.") from None


def _shut_down(scratch: Path, not_ours: set[psutil.Process]) -> None:
    import ray

    started = [child for child in psutil.Process().children(recursive=True) if child not in not_ours]
    try:
        ray.shutdown()
    finally:  # agents and busy workers would linger for up to a minute
        end_processes(scratch, started)


def end_processes(scratch: Path, started: list[psutil.Process]) -> None:
    # A worker that was born during the shutdown has lost its parent, but its arguments name our folder.
    orphans = [
        each for each in psutil.process_iter(["cmdline"]) if f"{scratch}/" in " ".join(each.info["cmdline"] or [])
    ]
    for process in (*started, *orphans):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while any(map(_is_alive, (*started, *orphans))) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    """Waiting for an orphan to vanish would be waiting for the system to reap it."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
