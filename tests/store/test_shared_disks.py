"""A store on a disk that remembers failed lookups, as NFS does, or that has no hard links."""

import builtins
import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clsweep.store.files import Store

PATH = "checkpoints/a/record.json"


@pytest.fixture
def unseen(monkeypatch):
    """Paths that look absent, with all below them, until their folder has been listed."""
    hidden = set()

    def behind_the_cache(call, lists):
        def cached(path=".", *arguments, **named):
            own = Path(path) if isinstance(path, str | os.PathLike) else Path()
            if hidden.intersection([own, *own.parents]):
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
            hidden.difference_update([each for each in hidden if lists and each.parent == own])
            return call(path, *arguments, **named)

        return cached

    for module, name in [(builtins, "open"), (os, "stat"), (os, "unlink"), (os, "scandir"), (os, "listdir")]:
        monkeypatch.setattr(module, name, behind_the_cache(getattr(module, name), name in ("scandir", "listdir")))
    yield hidden
    hidden.clear()


@pytest.mark.parametrize("depth", range(4))
@pytest.mark.parametrize(
    "sees_it",
    [
        lambda store: store.exists(PATH),
        lambda store: store.read(PATH) == {"n": 1},
        lambda store: store.read_many([PATH]) == [{"n": 1}],
        lambda store: store.read_valid([PATH]) == {PATH: {"n": 1}},
        lambda store: store.names("checkpoints/a") == ["record.json"],
        lambda store: list(store.sizes("checkpoints")) == [PATH],
        lambda store: store.download(PATH, copy := store.local_path("copy")) or copy.read_bytes(),
    ],
)
def test_what_another_node_has_just_written_is_seen(store, unseen, depth, sees_it):
    store.write(PATH, {"n": 1})
    unseen.update([store.local_path(PATH), *store.local_path(PATH).parents][: depth + 1])
    assert sees_it(store)


def test_what_another_node_has_just_written_can_be_removed(store, unseen):
    store.write(PATH, {})
    unseen.add(store.local_path("checkpoints/a"))
    store.remove("checkpoints/a")
    assert store.names("checkpoints") == []


def test_a_file_that_is_there_costs_no_listing(store, monkeypatch):
    store.write(PATH, {"n": 1})
    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, lambda *_: pytest.fail("a folder was listed"))
    assert store.exists(PATH)
    assert store.read(PATH) == {"n": 1}


@pytest.fixture(params=[errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS])
def without_links(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(os, "link", refuse)
    return Store(tmp_path)


def test_without_hard_links_one_writer_wins_and_nothing_is_left_over(without_links):
    with ThreadPoolExecutor(8) as pool:
        for name in range(10):
            standing = list(pool.map(without_links.create, [f"a/{name}"] * 8, [{"writer": n} for n in range(8)]))
            assert standing == [without_links.read(f"a/{name}")] * 8
    assert len(list(without_links.local_path("a").iterdir())) == 10


def test_without_hard_links_a_writer_that_died_blocks_nobody(without_links):
    without_links.write("a/.one.gate/.draft", {"writer": "dead"})
    assert without_links.create("a/one", {"writer": "alive"}) == without_links.read("a/one") == {"writer": "dead"}
