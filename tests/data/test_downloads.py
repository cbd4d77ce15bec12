"""Downloads that break. Every server here is the test's own, on loopback."""

import random

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFile

from clsweep.data.io.locations import single_file
from clsweep.data.io.workspace import open_workspace
from clsweep.data.prepare import prepare_dataset
from clsweep.data.settings import OwnFolder
from clsweep.errors import InputError
from clsweep.store import urls
from clsweep.store.cache import cache_folder
from tests.data.trees import PETS, pets, prepare

ONE, OTHER = (random.Random(seed).randbytes(20_000) for seed in (1, 2))


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "cache"))


def fetch(url, progress=lambda *_: None):
    with open_workspace(progress) as workspace:
        return single_file(url, workspace).read()


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize(
    "troubles",
    [[("cut", 1000)] * 19, [("stall", 7000), ("stall", 0), ("cut", 1)], [503, 429, ("cut", 500), 502, 500]],
    ids=["many breaks", "stalls", "a busy server"],
)
def test_a_download_goes_on_from_where_it_broke(site, monkeypatch, validator, troubles):
    if ("stall", 0) in troubles:
        monkeypatch.setattr(urls, "STALL_SECONDS", 0.2)
    site.files, site.validator, site.troubles, shown = {"a": ONE}, validator, list(troubles), []
    assert fetch(f"{site.url}/a", lambda *call: shown.append(call)) == ONE
    assert site.sent == len(ONE) and not site.troubles
    assert shown == sorted(shown) and shown[-1] == ("Downloading", len(ONE), len(ONE))
    assert [path for path in cache_folder().rglob("*") if path.is_file()] == []


def test_a_server_that_serves_no_parts_starts_again(site):
    site.files, site.serves_ranges, site.troubles = {"a": ONE}, False, [("cut", 9000), ("cut", 100)]
    assert fetch(f"{site.url}/a") == ONE


@pytest.mark.parametrize("other", [OTHER, OTHER[:5000], OTHER * 2], ids=["as long", "shorter", "longer"])
@pytest.mark.parametrize("then", [None, ("cut", 3000)])
def test_parts_of_two_versions_are_never_joined(site, other, then):
    site.files, site.troubles = {"a": ONE}, [("cut", 9000), lambda: site.files.update(a=other) or then]
    assert fetch(f"{site.url}/a") == other


@pytest.mark.parametrize(("validator", "later"), [("ETag", ONE), ("ETag", OTHER), (None, OTHER)], ids=list("abc"))
def test_the_next_command_resumes_only_the_same_file(site, validator, later):
    site.files, site.validator, site.troubles = {"a": ONE}, validator, [("cut", 9000), *[("cut", 0)] * 99]
    with pytest.raises(InputError, match="broke before the end"):
        fetch(f"{site.url}/a")
    site.files, site.troubles, site.sent = {"a": later}, [], 0
    assert fetch(f"{site.url}/a") == later
    assert site.sent == (11_000 if later == ONE else 20_000)
    assert list(cache_folder().rglob("*.part")) == []


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_not_tried_again_and_gives_away_no_secret(site, status):
    site.files, site.troubles = {"a": ONE}, [status]
    with pytest.raises(InputError, match=str(status)) as caught:
        fetch(f"{site.url.replace('//', '//me:hunter%2F2@')}/a?sig=open sesame")
    assert "hunter" not in str(caught.value) and "sesame" not in str(caught.value)


def test_the_files_of_a_folder_are_tried_again_too(store, site):
    site.files = pets("f/")

    def after_the_listing(*_):
        site.troubles += [] if site.sent > 10**6 else [503, ("cut", 5)]
        site.sent += 10**6

    manifest = prepare_dataset(store, OwnFolder(name="folder", source=f"{site.url}/f/", side=4), after_the_listing)
    again = prepare(store, "folder", f"{site.url}/f/")
    assert (again.manifest, again.rows, site.troubles) == (manifest, PETS, [])


def test_another_file_system_resumes_too(monkeypatch):
    content, starts, read = ONE * 150, [], MemoryFile.read
    fsspec.filesystem("memory").pipe("memory://flaky", content)

    def breaking(file, size):
        starts.append(file.tell())
        if len(starts) == 2:
            raise ConnectionResetError
        return read(file, size)

    monkeypatch.setattr(MemoryFile, "read", breaking, raising=False)
    assert fetch("memory://flaky") == content
    assert starts[:3] == [0, 1 << 20, 1 << 20]
