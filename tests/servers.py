"""Real servers on loopback, each started by a test and ended by its process id."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress

import boto3
import psutil

from clsweep.store.files import Store


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def end_with_children(process):
    with suppress(psutil.NoSuchProcess):
        for each in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def serving(arguments, url, program=sys.executable, probe="", **options):
    process = subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)

    def answers():
        assert process.poll() is None, f"{arguments} ended"
        with suppress(OSError), urllib.request.urlopen(url + probe, timeout=5):
            return True
        return False

    try:
        wait_for(answers, url)
        yield url
    finally:
        end_with_children(process)


def s3_server():
    port = free_port()
    return serving(["-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], f"http://127.0.0.1:{port}")


def minio_server(folder):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    arguments = ["server", "--quiet", "--address", address, str(folder / "data")]
    return serving(arguments, f"http://{address}", "minio", "/minio/health/cluster", env=environment)


def mlflow_server(folder, port=None):
    port = port or free_port()
    arguments = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    arguments += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return serving(arguments, f"http://127.0.0.1:{port}", cwd=folder, env=environment)


def s3_store(endpoint):
    bucket = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket=bucket)
    return Store(f"s3://{bucket}/sweeps", {"endpoint_url": endpoint})
