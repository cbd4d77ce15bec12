"""Nothing in the node's cache is believed unchecked."""

import errno
import os
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.numpy

from clsweep.backbones.load import load_vit
from clsweep.backbones.settings import Weights
from clsweep.errors import ClsweepError, StoreError
from clsweep.store.cache import cached
from clsweep.store.results import Results
from tests.store.lab import PROBE

DAMAGES = {
    "zeros": lambda whole: whole[: len(whole) // 2].ljust(len(whole), b"\0"),
    "one bit": lambda whole: whole[:-2] + bytes([whole[-2] ^ 64]) + whole[-1:],
    "cut short": lambda whole: whole[:-3],
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("pattern", ["*.rows", "*.safetensors", "*.crc32"])
def test_a_damaged_file_is_mended_and_changes_no_result(world, cache, monkeypatch, pattern):
    expected = world.train(run := world.run(PROBE))
    whole = {path: path.read_bytes() for path in cache.glob(pattern)}
    assert whole
    for damage in DAMAGES.values():
        for path, content in whole.items():
            path.write_bytes(damage(content))
        if pattern == "*.crc32":  # only a new process reads it
            monkeypatch.setattr("clsweep.store.cache._checked", {})
        assert world.train(run) == expected
        assert {path: path.read_bytes() for path in whole} == whole


def test_a_file_with_no_checksum_or_with_anothers_is_made_again(cache):
    cached("train", lambda draft: draft.write_text("train"))
    (cache / "old").write_text("never checked")
    for suffix in ("", ".crc32"):
        (cache / f"train{suffix}").rename(cache / f"test{suffix}")
    for name in ("old", "test"):
        assert cached(name, lambda draft: draft.write_text("made")).read_text() == "made"


def test_a_process_checks_a_file_once_however_many_jobs_use_it(monkeypatch):
    cached("file", lambda draft: draft.write_text("whole"))
    checked, crc32 = [], zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda block, *start: checked.append(block) or crc32(block, *start))
    for _ in range(20):
        cached("file", lambda _: pytest.fail("it was built again"))
    assert checked.count(b"whole") == 1


def test_a_node_builds_each_file_once():
    builds = []
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: cached("a", lambda draft: builds.append(draft.write_text("whole"))), range(8)))
    assert len(builds) == 1
    assert [path.read_text() for path in paths] == ["whole"]


@pytest.mark.parametrize("refusal", [None, errno.ENOSYS, errno.ENOLCK])
def test_nodes_whose_locks_do_not_bind_never_see_half_a_file(cache, monkeypatch, refusal):
    def flock(*_):
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr("fcntl.flock", flock)
    both, drafts = threading.Barrier(2, timeout=60), set()

    def build(draft):
        drafts.add(draft)
        with draft.open("wb", buffering=0) as file:
            file.write(b"first half, ")
            both.wait()
            file.write(b"second half")

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: cached("a", build).read_text(), range(2))) == {"first half, second half"}
    assert len(drafts) == 2
    assert not list(cache.glob("*.draft"))


def test_a_dead_builders_draft_is_cleared_and_a_living_ones_is_not(cache):
    cache.mkdir()
    for name in ("dead", "living"):
        (cache / f".{name}.draft").touch()
    os.utime(cache / ".dead.draft", (0, 0))
    cached("a", lambda draft: draft.write_text("whole"))
    assert [path.name for path in cache.glob("*.draft")] == [".living.draft"]


def test_a_model_with_one_wrong_bit_is_refused(world):
    world.train(run := world.run(PROBE), store=(store := world.store()))
    [path] = store.local_path("models").iterdir()
    path.write_bytes(DAMAGES["one bit"](path.read_bytes()))
    assert safetensors.numpy.load_file(path)
    with pytest.raises(StoreError, match="does not match its checksum"):
        Results(store).model(Results(store).find(run.id))


@pytest.mark.parametrize(
    "change",
    [{"architecture": "local-dir:nowhere"}, {"arguments": {"checkpoint_path": "a.pt"}}, {"sha256": "../outside"}],
    ids=str,
)
def test_a_manifest_cannot_choose_which_files_are_loaded(world, change):
    store, run = world.store(), world.run(PROBE)
    store.write(path := f"backbones/{run.weights_fingerprint}/manifest.json", store.read(path) | change)
    with pytest.raises(ClsweepError, match=r"not one of timm's|no name for a file"):
        load_vit(store, Weights.read(store, run.weights_fingerprint), 16, "fp32").build()
