"""A source that changes never keeps its fingerprint, and one that does not never loses it."""

import json
import os
import shutil
import time
from types import SimpleNamespace

import fsspec
import pytest

import clsweep
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.store import urls
from clsweep.store.files import Store
from tests.data.trees import grey, pets, tarred, write

#: Files of equal names and sizes, in which cats and dogs have changed places.
SWAPPED = {"train/cat/1.png": 3, "train/dog/3.png": 1}
BEFORE = {name: content.ljust(200) for name, content in pets().items()}
AFTER = BEFORE | {name: grey(shade).ljust(200) for name, shade in SWAPPED.items()}


def listing(prefix):
    return "".join(f"{prefix}{name},{name.split('/')[1]},{name.split('/')[0]}\n" for name in BEFORE).encode()


def as_the_last_release_wrote(store):
    """Its stamps are of no use any more, so any will do."""
    for name in store.names("sources"):
        record = store.read(f"sources/{name}")
        kept = {key: record[key] for key in ("fingerprint", "notes", "correction", "summary")}
        store.write(f"sources/{name}", kept | {"stamp": "0" * 16, "revision": 2})


class Project:
    def __init__(self, world, folder, **keys):
        folder.mkdir(exist_ok=True)
        self.file, self.store = folder / "e.yaml", Store(folder.parent / "store")
        settings = {key.replace("__", "."): value for key, value in keys.items()}
        world.experiment(self.file, {"scenario.name": "i_blurry", "scenario.tasks": 1}, settings, learner="simplecil")

    def prepare(self):
        clsweep.load_experiment(self.file, store=str(self.store)).prepare(quiet=True)
        return self.id

    @property
    def id(self):
        return Plan(load_experiment(self.file), self.store).table_runs[0].id


@pytest.fixture
def project(world, tmp_path):
    shutil.copytree(world.prepared.local_path(), tmp_path / "store")
    return lambda **keys: Project(world, tmp_path / "project", **keys)


def swap(one, other):
    """Every file keeps its name, size and time."""
    one.rename(aside := one.with_name("aside"))
    other.rename(one)
    aside.rename(other)


def at_one_time(folder):
    for path in folder.rglob("*"):
        os.utime(path, (10**9, 10**9))


OWN = b"""
import csv, glob, os
import numpy as np
from PIL import Image
from clsweep.data.settings import OwnDataset

class Globbed(OwnDataset):
    def images(self, split):
        return [(path, path.split("/")[-2]) for path in sorted(glob.glob(f"{os.environ['PETS']}/{split}/*/*"))]

class Decoded(OwnDataset):
    def images(self, split):
        rows = csv.reader(open(self.source))
        return [(np.array(Image.open(path)), label) for path, label, own in rows if own == split]
"""
LOCAL = {
    "a folder": {"dataset__source": "../data"},
    "an archive": {"dataset__source": "../data/all.tar"},
    "a list under its root": {"dataset__name": "list", "dataset__source": "plain.csv", "dataset__root": "../data"},
    "a list of absolute paths": {"dataset__name": "list", "dataset__source": "absolute.csv"},
    "a list that leads up": {"dataset__name": "list", "dataset__source": "up.csv"},
    "a list through a link": {"dataset__name": "list", "dataset__source": "linked.csv"},
    "a list from elsewhere": {"dataset__name": "list", "dataset__source": "foreign.csv"},
    "code that lists folders": {"dataset__name": "own.py:Globbed", "dataset__source": None},
    "code that opens files": {"dataset__name": "own.py:Decoded", "dataset__source": "absolute.csv"},
}


@pytest.mark.parametrize("change", ["swap", "edit"])
@pytest.mark.parametrize("kind", LOCAL)
def test_local_files_that_look_alike_are_told_apart(project, tmp_path, monkeypatch, kind, change):
    data, other = tmp_path / "data", tmp_path / "other"
    monkeypatch.setenv("PETS", str(data))
    for folder, tree in ((data, BEFORE), (other, AFTER)):
        at_one_time(write(folder, tree | {"all.tar": tarred(tree)}))
    prefixes = {"plain": "", "absolute": f"{data}/", "up": "../data/", "linked": "link/", "foreign": "C:/old/link/"}
    write(tmp_path / "project", {f"{name}.csv": listing(each) for name, each in prefixes.items()} | {"own.py": OWN})
    (tmp_path / "project/link").symlink_to(data)
    own = project(**LOCAL[kind])
    first = own.prepare()
    if change == "swap":
        swap(data, other)
    else:
        at_one_time(write(data, AFTER | {"all.tar": tarred(AFTER)}))
    assert own.id is None
    assert own.prepare() not in (None, first)
    at_one_time(write(data, BEFORE | {"all.tar": tarred(BEFORE)}))
    assert own.id == first


@pytest.mark.parametrize("is_earlier", [False, True], ids=["new", "earlier"])
def test_swapped_classes_and_weights_are_noticed_under_an_earlier_pointer_too(project, world, tmp_path, is_earlier):
    data = write(
        tmp_path / "data", {f"{name}/{n}.png": grey(n + ord(name)).ljust(200) for name in "ab" for n in (1, 2)}
    )
    one, other = (shutil.copytree(world.folder / "vit", tmp_path / name) for name in ("one", "other"))
    content = (other / "model.safetensors").read_bytes()
    (other / "model.safetensors").write_bytes(content[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    at_one_time(tmp_path)
    own = project(dataset__source=str(data), backbone__name=str(one))
    ids = [own.prepare()]
    for pair in ((data / "a", data / "b"), (one, other)):
        if is_earlier:
            as_the_last_release_wrote(own.store)
        assert own.id == ids[-1]
        swap(*pair)
        assert own.id is None
        ids.append(own.prepare())
    assert len(set(ids)) == 3


def test_a_list_notices_an_image_that_was_missing_or_is_one_of_many(project, tmp_path):
    data = write(tmp_path / "data", {f"{n}.png": grey(n) for n in range(70)})
    rows = "".join(f"{data}/{n}.png,{'ab'[n % 2]}\n" for n in range(70)) + f"{tmp_path}/late.png,a\n"
    write(tmp_path / "project", {"list.csv": rows.encode()})
    own = project(dataset__name="list", dataset__source="list.csv", dataset__skip_unreadable=True)
    for edit in ({"late.png": grey(99)}, {"data/7.png": grey(98)}):
        assert own.prepare()
        write(tmp_path, edit)
        assert own.id is None


def test_an_edit_made_while_a_source_is_read_is_noticed(project, tmp_path, monkeypatch):
    own, upload = project(dataset__source=str(write(tmp_path / "data", BEFORE))), Store.upload
    monkeypatch.setattr(Store, "upload", lambda *arguments: (write(tmp_path / "data", AFTER), upload(*arguments)))
    with pytest.raises(clsweep.errors.InputError, match="are changing"):
        own.prepare()


@pytest.fixture(params=["ETag", "Last-Modified", None, "memory", pytest.param("s3", marks=pytest.mark.servers)])
def remote(request, site, tmp_path, monkeypatch):
    """A URL, and a way to put files there."""
    if request.param not in ("memory", "s3"):
        site.validator = request.param
        return SimpleNamespace(url=site.url, put=site.files.update)
    if request.param == "s3":
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": request.getfixturevalue("s3_endpoint")})
    filesystem, _ = fsspec.url_to_fs(url := f"{request.param}://changes/{tmp_path.name}")
    filesystem.makedirs("changes", exist_ok=True)
    return SimpleNamespace(url=url, put=lambda tree: filesystem.pipe({f"{url}/{k}": v for k, v in tree.items()}))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["all.tar", "loose/", "list.csv"])
def test_a_url_is_followed_as_its_content_changes(project, remote, source):
    def put(tree):
        remote.put({"all.tar": tarred(tree), "list.csv": listing("")} | {f"loose/{k}": v for k, v in tree.items()})

    keys = {"dataset__name": "list", "dataset__root": f"{remote.url}/loose/"} if source == "list.csv" else {}
    own = project(dataset__source=f"{remote.url}/{source}", **keys)
    put(BEFORE)
    first = own.prepare()
    put(AFTER)
    assert own.id is None
    assert own.prepare() not in (None, first)
    put(BEFORE)
    assert own.id == first


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_file_is_downloaded_once_until_its_server_says_that_it_has_changed(project, site, validator):
    site.files["all.tar"], site.validator, site.troubles = tarred(BEFORE), validator, [("cut", 3000)]
    own = project(dataset__source=f"{site.url}/all.tar")
    first = own.prepare()
    assert (own.prepare(), site.sent) == (first, len(tarred(BEFORE)))
    site.files["all.tar"], site.sent = tarred(AFTER | {"README": bytes(20_000)}), 0
    assert (own.id, site.sent) == (None, 0)


def test_a_large_file_without_a_version_is_downloaded_once_by_each_command_that_prepares(project, site, monkeypatch):
    monkeypatch.setattr(urls, "_MOST_BYTES_IF_SMALL", 100)
    site.files["all.tar"], site.validator = tarred(BEFORE), None
    own = project(dataset__source=f"{site.url}/all.tar")
    first = own.prepare()
    assert (own.id, site.sent) == (first, len(tarred(BEFORE)))
    site.files["all.tar"], site.sent = tarred(AFTER), 0
    assert own.prepare() not in (None, first) and site.sent == len(tarred(AFTER))


def test_a_change_within_the_second_of_a_files_date_is_noticed(project, site, monkeypatch):
    site.files["all.tar"], site.validator, site.date = tarred(BEFORE), "Last-Modified", 10**9
    own = project(dataset__source=f"{site.url}/all.tar")
    with monkeypatch.context() as then:
        then.setattr(urls, "time", SimpleNamespace(time=lambda: site.date + 0.5, monotonic=time.monotonic))
        assert own.prepare()
    site.files["all.tar"] = tarred(AFTER)
    assert own.id is None


@pytest.mark.parametrize("is_earlier", [False, True], ids=["new", "earlier"])
@pytest.mark.parametrize("trouble", ["silent", "gone"])
def test_without_the_server_the_store_is_used_and_that_is_said(project, site, monkeypatch, capsys, trouble, is_earlier):
    site.files["all.tar"] = tarred(BEFORE)
    own = project(dataset__source=f"{site.url.replace('//', '//me:hunter2@')}/all.tar?token=sesame")
    first = own.prepare()
    if is_earlier:
        as_the_last_release_wrote(own.store)
    site.is_silent, site.files, site.requests = trouble == "silent", {}, 0
    monkeypatch.setattr(urls, "ANSWER_SECONDS", 0.3 if site.is_silent else 6)
    assert own.prepare() == first
    said = capsys.readouterr().err
    assert f"{site.url}/all.tar cannot be read" in said and "the store's copy is used" in said
    assert trouble == "gone" or site.requests <= 2  # a HEAD and a GET, and then it is left alone
    stored = "".join(path.read_text() for path in own.store.local_path("sources").iterdir())
    assert not any(secret in said + stored for secret in ("hunter2", "sesame"))


def test_a_url_that_an_earlier_clsweep_prepared_is_downloaded_once_more_but_not_to_show_results(project, site, capsys):
    site.files["all.tar"], own = tarred(BEFORE), project(dataset__source=f"{site.url}/all.tar")
    first = own.prepare()
    as_the_last_release_wrote(own.store)
    site.files["all.tar"] = tarred(AFTER)
    assert own.id == first and "until `clsweep run` reads it again" in capsys.readouterr().err
    assert own.prepare() not in (None, first)


def test_a_repository_in_the_hub_is_followed(project, world, tmp_path, monkeypatch, capsys):
    folder, commit = shutil.copytree(world.folder / "vit", tmp_path / "hub"), ["1"]
    monkeypatch.setattr("clsweep.backbones.files.hf_hub_download", lambda _, name: folder / name)
    with monkeypatch.context() as online:
        online.setattr("huggingface_hub.get_hf_file_metadata", lambda _: SimpleNamespace(commit_hash=commit[0]))
        own = project(backbone__name="me/mine")
        first = own.prepare()
        commit[0] = "a new README"
        assert own.id == first
        config = json.loads((folder / "config.json").read_text())
        config["pretrained_cfg"]["mean"], commit[0] = [0.1] * 3, "other statistics"
        (folder / "config.json").write_text(json.dumps(config))
        assert own.id is None
        second = own.prepare()
    assert own.id == second != first and "me/mine cannot be read" in capsys.readouterr().err
