"""MLflow's server, for one user. It listens on a private Unix socket, and the one open port is the gate's.

    python -m clsweep.tracking.server FOLDER PORT

serves FOLDER's database, and writes the token to FOLDER/token once it answers.
"""

import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from clsweep.errors import ClsweepError, InputError
from clsweep.store.cache import scratch_folder
from clsweep.tracking.gate import gate
from clsweep.tracking.location import database_in, database_uri

HOST = "127.0.0.1"
_SECONDS_BETWEEN_KNOCKS = 0.2


class Server:
    """It takes its port at once, so that no one else can, and be sent the token."""

    def __init__(self, port: int) -> None:
        try:
            self._listener = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        self.port, self.token = port, secrets.token_hex(24)
        self.url = f"http://{HOST}:{port}/?token={self.token}"

    def close(self) -> None:
        self._listener.close()

    @contextmanager
    def serving(self, folder: Path) -> Iterator[None]:
        with scratch_folder() as scratch, (scratch / "log").open("wb") as log:
            upstream, self._log = scratch / "mlflow", scratch / "log"
            command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
            command += ["--backend-store-uri", database_uri(database_in(folder))]
            command += ["--artifacts-destination", f"{folder}/artifacts"]
            command += ["--uvicorn-opts", shlex.join(["--uds", str(upstream), "--log-level", "warning"])]
            # Job execution would start a dozen processes that the UI has no use for.
            environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            try:
                while not _accepts(upstream):
                    self.wait(_SECONDS_BETWEEN_KNOCKS)
                with gate(self._listener, upstream, self.token):
                    yield
            finally:
                _end(self._process)

    def wait(self, seconds: float | None) -> None:
        with suppress(subprocess.TimeoutExpired):
            status, output = self._process.wait(seconds), self._log.read_text(errors="replace").splitlines()[-10:]
            raise ClsweepError("\n".join([f"The MLflow server has ended, with status {status}.", *output]))


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as knock:
        return knock.connect_ex(str(path)) == 0


def _end(server: "subprocess.Popen[bytes]") -> None:
    if server.poll() is None:
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def main(folder: Path, port: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = Server(port)
    with server.serving(folder):
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:  # which only its owner can read
            draft.write(server.token)
        Path(draft.name).replace(folder / "token")
        server.wait(None)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
    except ClsweepError as problem:
        sys.exit(str(problem))
