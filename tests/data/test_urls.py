"""Sources at URLs. Every server here is the test's own, on loopback."""

import hashlib
import socket
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from clsweep.data.prepare import prepare_dataset
from clsweep.data.settings import Cifar100, Download
from clsweep.errors import InputError
from clsweep.store import urls
from tests.data.trees import PETS, parquet, pets, prepare, tarred, write, zipped

ARCHIVE = tarred(pets(), "gz")
MD5 = hashlib.md5(ARCHIVE).hexdigest()
WAYS_AROUND = r"dataset\.source .* --profile demo"


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        if self.path.startswith(("/cut", "/stalled")):
            output.write(source.read(50))
            time.sleep(1 if self.path.startswith("/stalled") else 0)
        else:
            super().copyfile(source, output)

    def send_head(self):
        return self.send_error(403) if self.path.startswith("/forbidden") else super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    tree = {name.replace("cat", "le chat é"): content for name, content in pets("folder/").items()}
    folder = write(tmp_path_factory.mktemp("served"), tree | dict.fromkeys(["pets.tgz", "cut", "stalled"], ARCHIVE))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def deaf():
    """A port of the test's own, which refuses connections until it is told to listen."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


@pytest.fixture
def download(store, monkeypatch):
    def from_url(url, md5=MD5, progress=lambda *_: None):
        monkeypatch.setattr(Cifar100, "download", Download(url, md5))
        return prepare_dataset(store, Cifar100(name="cifar100"), progress)

    return from_url


def test_the_default_source_is_downloaded_with_progress(download, host):
    calls = []
    manifest = download(f"http://{host}/pets.tgz", progress=lambda *call: calls.append(call))
    assert manifest.counts == {"train": [2, 2], "test": [1, 1]}
    assert ("Downloading", len(ARCHIVE), len(ARCHIVE)) in calls


def test_a_download_with_another_checksum_is_refused(download, host):
    with pytest.raises(InputError, match=f"md5 {MD5}, not 0+.*{WAYS_AROUND}"):
        download(f"http://{host}/pets.tgz", "0" * 32)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("missing", "404"), ("forbidden", "403"), ("cut", "broke before the end"), ("stalled", "in time")],
)
def test_a_failed_download_gives_the_cause_and_no_secret(download, host, monkeypatch, path, cause):
    monkeypatch.setattr(urls, "STALL_SECONDS", 0.05 if path == "stalled" else 15)
    with pytest.raises(InputError, match=f"{cause}.*{WAYS_AROUND}") as caught:
        download(f"http://me:hunter2@{host}/{path}?token=sesame%2F")
    assert "hunter2" not in str(caught.value) and "sesame" not in str(caught.value)


def test_a_refused_connection_fails_at_once(download, deaf):
    with pytest.raises(InputError, match=f"Cannot connect.*{WAYS_AROUND}"):
        download(f"http://127.0.0.1:{deaf.getsockname()[1]}/pets.tgz")


def test_a_silent_server_is_not_waited_for(download, deaf, monkeypatch):
    monkeypatch.setattr(urls, "ANSWER_SECONDS", 0.2)
    deaf.listen()
    with pytest.raises(InputError, match=f"did not answer.*{WAYS_AROUND}"):
        download(f"http://127.0.0.1:{deaf.getsockname()[1]}/pets.tgz")


def test_the_store_keeps_no_secret_of_the_source(store, host):
    assert prepare(store, "folder", f"http://me:hunter2@{host}/pets.tgz?token=sesame").rows == PETS
    stored = b"".join(bytes(path) + path.read_bytes() for path in store.local_path().rglob("*") if path.is_file())
    assert b"hunter2" not in stored and b"sesame" not in stored


def test_a_web_servers_listing_is_a_folder(store, host):
    manifest = prepare(store, "folder", f"http://{host}/folder/").manifest
    assert (manifest.class_names, manifest.counts["train"]) == (["dog", "le chat é"], [2, 2])


@pytest.fixture(params=["memory", pytest.param("s3", marks=pytest.mark.servers)])
def bucket(request, monkeypatch):
    if request.param == "memory":
        yield "memory://sources"
        return
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"})
    fsspec.filesystem("s3").mkdir("sources")
    yield "s3://sources"
    server.stop()


def test_other_file_systems_serve_folders_archives_and_parquet(store, bucket):
    tree = pets("loose/") | {
        "pets.zip": zipped(pets()),
        "hub/train.parquet": parquet([1, 2, 3, 4], label=["cat", "cat", "dog", "dog"]),
        "hub/test.parquet": parquet([5, 6], label=["cat", "dog"]),
    }
    fsspec.url_to_fs(bucket)[0].pipe({f"{bucket}/{name}": content for name, content in tree.items()})
    for name, source in [("folder", "loose"), ("folder", "loose/"), ("folder", "pets.zip"), ("parquet", "hub")]:
        assert prepare(store, name, f"{bucket}/{source}").rows == PETS


def test_a_file_url_is_a_path(store, tmp_path):
    assert prepare(store, "folder", write(tmp_path / "local", pets()).as_uri()).rows == PETS


@pytest.mark.parametrize(("url", "cause"), [("memory://nowhere", "no such file"), ("nosuch://a/b", "not known")])
def test_a_wrong_url_is_explained(store, url, cause):
    with pytest.raises(InputError, match=f"dataset.source {url}: .*{cause}"):
        prepare(store, "folder", url)
