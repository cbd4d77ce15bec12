"""The store on a real MinIO server, and on a server that has stopped answering."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from s3fs import S3FileSystem

from clsweep.errors import StoreError
from clsweep.store import filesystems
from clsweep.store.files import Store
from tests.servers import minio_server, s3_store
from tests.store.lab import command, train

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if shutil.which("minio") is None:
        pytest.skip("minio is not on the PATH: conda-forge has it as minio-server")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing-minio")  # it wants eight characters
        with minio_server(tmp_path_factory.mktemp("minio")) as endpoint:
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            patch.setattr("boto3.DEFAULT_SESSION", None)
            yield endpoint
    S3FileSystem.clear_instance_cache()


def test_on_minio_one_writer_wins_and_all_learn_which(minio):
    store = s3_store(minio)
    with ThreadPoolExecutor(8) as pool:
        standing = list(pool.map(lambda number: store.create("plan.json", {"writer": number}), range(8)))
    assert standing == [store.create("plan.json", {"writer": "late"})] * 8


def test_on_minio_a_sweep_is_copied_repaired_and_finished(minio, lab):
    S3FileSystem.clear_instance_cache()
    store = s3_store(minio)
    command("store", "copy", lab.store, store, "--data")
    store.write_bytes(f"models/{store.names('models')[0]}", b"")
    assert "trains 1 run again" in command("store", "repair", "--store", store)
    assert set(train(lab.table, store)["status"]) == {"done"}
    assert "is sound" in command("store", "verify", "--store", store)
    command("store", "gc", "--features", "--delete", "--store", store)
    assert store.names("features") == []


def test_a_write_that_met_another_is_tried_again(s3_endpoint, monkeypatch):
    store = s3_store(s3_endpoint)
    refusals = [OSError(22, "ConditionalRequestConflict")]

    def conflict_once(*arguments, **named):
        if refusals:
            raise refusals.pop()
        return pipe(*arguments, **named)

    assert not store.exists("plan.json")
    pipe = store._fs.pipe_file
    monkeypatch.setattr(store._fs, "pipe_file", conflict_once)
    assert store.create("plan.json", {"writer": 1}) == {"writer": 1}
    assert not refusals


@pytest.fixture
def silent(monkeypatch):
    """A store on a server that accepts connections and never reads them, and those connections."""
    monkeypatch.setattr(filesystems, "SECONDS_TO_ANSWER", 0.3)
    monkeypatch.setattr(filesystems, "SECONDS_OF_RETRIES", 0.2)
    accepted = []

    def accept():
        with suppress(OSError):
            while True:
                accepted.append(server.accept()[0])

    with socket.create_server(("127.0.0.1", 0), backlog=256) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield Store("s3://bucket/store", {"endpoint_url": f"http://127.0.0.1:{server.getsockname()[1]}"}), accepted
        server.shutdown(socket.SHUT_RDWR)
    for connection in accepted:
        connection.close()


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    ("use", "most_requests"),
    [
        (lambda store: store.read("a.json"), 8),
        (lambda store: store.write_bytes("large", bytes(20 << 20)), 8),
        (lambda store: store.read_many(f"{number}.json" for number in range(300)), 300),
    ],
    ids=["read", "upload", "many"],
)
def test_a_silent_server_is_given_up_on_with_the_cause(silent, use, most_requests):
    store, accepted = silent
    with pytest.raises(StoreError, match="stopped answering"):
        use(store)
    assert 0 < len(accepted) <= most_requests
