"""The MLflow UI over a store's own database, on loopback."""

import os
import socket
import sys
from typing import NoReturn

from clsweep.errors import InputError
from clsweep.store.files import Store
from clsweep.tracking.location import local_database, local_folder

HOST = "127.0.0.1"


def check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def serve(store: Store, port: int) -> NoReturn:
    """Become the server, so that whatever stops this command stops it."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", local_database(store), "--uvicorn-opts", "--log-level warning"]
    command += ["--artifacts-destination", str(local_folder(store) / "artifacts")]
    sys.stdout.flush()
    # Job execution would start a dozen processes that the UI has no use for.
    os.execve(sys.executable, command, {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
