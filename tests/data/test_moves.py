"""Finished runs stay finished wherever their project goes, with or without its data."""

import json
import shutil
from hashlib import md5

import pytest
import torch
from safetensors.torch import save_file

import clsweep
from clsweep.check.synthetic import SIDE
from clsweep.data import prepare as preparation
from clsweep.data.settings import Download, ImageNetR
from clsweep.errors import InputError
from clsweep.store.files import Store
from tests.data.test_changes import Project, as_the_last_release_wrote
from tests.data.test_commands import command
from tests.data.trees import grey, tarred, write

OWN = b"""
from clsweep.learners.baselines.linear_probe import LinearProbe

class Own(LinearProbe):
    pass
"""
LIST = {"dataset": {"name": "list", "source": "lists/all.csv", "root": ".", "side": SIDE}}
BULK = ("data", "vit/model.safetensors", "weights")


@pytest.fixture(scope="module")
def finished(world, tmp_path_factory):
    """A project that names its files in every way, and has run."""
    home = tmp_path_factory.mktemp("finished") / "project"
    shutil.copytree(world.folder / "images", home / "data")
    shutil.copytree(world.folder / "vit", home / "vit")
    images = sorted(path.relative_to(home) for path in (home / "data").rglob("*.png"))
    classes = sorted({path.parent.name for path in images})
    write(home, {"own.py": OWN, "order.txt": "\n".join(reversed(classes)).encode(), "logo.png": grey(1)})
    write(home, {"lists/all.csv": "".join(f"{path},{path.parent.name}\n" for path in images).encode()})
    write(home, {"weights/mine.bin": (home / "vit/model.safetensors").read_bytes()})
    write(home, {"samples.csv": "".join(["row,task\n", *(f"{row},{1 + row // 30}\n" for row in range(60))]).encode()})
    width = json.loads((home / "vit/config.json").read_text())["model_args"]["embed_dim"]
    save_file({"prompt": torch.ones(1, 10, width)}, home / "prompt.safetensors")
    shared = {
        "dataset": {"name": "folder", "source": "data", "side": SIDE},
        "backbone": {"name": "./vit", "image_size": SIDE},
        "scenario": {"name": "i_blurry", "tasks": 2},
        "train": {"precision": "fp32", "updates": 1, "eval_every": 40},
        "learner": "linear_probe",
        "seeds": 1,
    }
    rows = {
        "list": LIST,
        "weights": {"backbone.weights": "weights/mine.bin", "learner": "own.py:Own"},
        "order": {"scenario": {"name": "cil", "tasks": 2, "class_order": "order.txt"}, "learner": "simplecil"},
        "samples": {"scenario": {"name": "file_stream", "samples": "samples.csv"}},
        "attached": {"learner": {"name": "dualprompt", "g_length": 5, "g_prompts": "prompt.safetensors"}},
    }
    search = {
        "space": {"backbone.weights": ["weights/mine.bin"], "train.lr": [0.1, 0.01]},
        "trials": 2,
        "final_seeds": 1,
    }
    (home / "e.yaml").write_text(json.dumps(shared | {"tables": {"all": {"rows": rows}}}))
    (home / "s.yaml").write_text(json.dumps(shared | {"search": search}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)  # figures take seconds
        ids = {name: set(opened(home, name).run(in_process=True, quiet=True).id) for name in ("e", "s")}
    shutil.rmtree(home / "store/mlflow")
    return home, ids


@pytest.fixture
def home(finished, tmp_path, monkeypatch):
    """A copy with new times, on a machine that has never seen the original."""
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "cache"))
    copy = shutil.copytree(finished[0], tmp_path / "copy", copy_function=shutil.copy)
    finished[0].rename(away := finished[0].with_name("away"))
    yield copy
    away.rename(finished[0])


def opened(home, name="e", store=None, **overrides):
    return clsweep.load_experiment(home / f"{name}.yaml", store=store or home / "store", overrides=overrides)


def done(home, name="e", store=None):
    results = opened(home, name, store).results()
    return set(results.id[results.status == "done"])


def remove(home, *names):
    for path in (home / name for name in names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("is_earlier", [False, True], ids=["new", "earlier"])
@pytest.mark.parametrize("lacks", [(), BULK, ("data", "lists", "vit", "weights")], ids=["whole", "clone", "bare"])
def test_tables_and_searches_are_finished_in_a_copy(home, finished, capsys, lacks, is_earlier):
    if is_earlier:
        as_the_last_release_wrote(Store(home / "store"))
    remove(home, *lacks)
    before = contents(home / "store")
    assert {name: done(home, name) for name in ("e", "s")} == finished[1]
    assert ("is used, unchecked" in capsys.readouterr().err) == bool(lacks)
    assert contents(home / "store") == before


@pytest.mark.slow
def test_every_command_agrees_on_a_laptop_with_a_copy_of_the_results(home, finished, tmp_path):
    command("store", "copy", home / "store", laptop := tmp_path / "laptop")
    remove(home, "store", *BULK)
    (home / "data").mkdir()  # a mount point
    for words in (["report"], ["status"], ["plan"]):
        said = command(*words, home / "e.yaml", "--store", laptop)
        assert "5 done" in said or (words == ["report"] and "pending" not in said), said
    assert "Preparing" not in command("run", home / "e.yaml", "--in-process", "--store", laptop)
    assert done(home, store=laptop) == finished[1]["e"]


def test_images_are_read_once_in_a_copy_and_never_for_a_renamed_folder_or_a_figure(home, finished, monkeypatch):
    readings, identify = [], preparation.identify_dataset

    def counting(settings, candidates, otherwise, announce):
        return identify(settings, candidates, otherwise, lambda: readings.append(settings.name) or announce())

    monkeypatch.setattr(preparation, "identify_dataset", counting)
    for _ in range(2):
        assert done(home) == finished[1]["e"]
        write(home, {"figures/curves.png": grey(2), "lists/curves.png": grey(3), "curves.png": grey(4)})
    assert sorted(readings) == ["folder", "list"]
    opened(home).prepare(quiet=True)
    assert done(home.rename(home.with_name("renamed"))) == finished[1]["e"]
    assert readings.count("folder") == 1


def test_other_images_in_a_copy_are_other_data(home, finished):
    shutil.copytree(home, finished[0])  # the list's old images are then in their old place, but as new files
    try:
        opened(finished[0], store=home / "store").prepare(quiet=True)
        min((home / "data").rglob("*.png")).write_bytes(grey(1))
        assert done(home) == set()
    finally:
        shutil.rmtree(finished[0])


@pytest.mark.parametrize(("edited", "lost"), [("lists/all.csv", 1), ("vit/config.json", 5)])
def test_without_the_data_an_edited_list_or_configuration_still_counts(home, edited, lost):
    remove(home, "data", "vit/model.safetensors")
    (home / edited).write_text((home / edited).read_text().replace("0", "1"))
    assert len(done(home)) == 5 - lost


@pytest.mark.parametrize("is_earlier", [False, True], ids=["new", "earlier"])
@pytest.mark.parametrize("source", ["data2", "v2/data", "/elsewhere/data"])
def test_a_path_that_does_not_exist_is_not_taken_for_another(home, source, is_earlier):
    if is_earlier:
        as_the_last_release_wrote(Store(home / "store"))
    remove(home, "data")
    with pytest.raises(InputError, match=r"data2? does not exist"):
        opened(home, "s", **{"dataset.source": source})


def test_another_experiment_is_shown_but_not_trained_on_data_that_it_may_not_mean(home, finished):
    remove(home, "data")
    shutil.copy(home / "e.yaml", home / "renamed.yaml")
    assert done(home, "renamed") == finished[1]["e"]
    with pytest.raises(InputError, match=f"never run.* --set dataset.source={finished[0]}/"):
        opened(home, "renamed", seeds=2).run(in_process=True, quiet=True)


def test_a_namesake_of_a_project_that_is_still_there_does_not_train_on_its_data(home, finished):
    remove(home, "data")
    (finished[0] / "data").mkdir(parents=True)
    try:
        with pytest.raises(InputError, match="may be another project's"):
            opened(home, "s", seeds=2).run(in_process=True, quiet=True)
    finally:
        shutil.rmtree(finished[0])


@pytest.mark.slow
def test_of_two_data_sets_that_it_could_be_the_user_chooses(home, finished, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)
    min((home / "data").rglob("*.png")).write_bytes(grey(1))
    opened(home, "s").run(in_process=True, quiet=True)
    remove(home, "data")
    home = home.rename(home.with_name("third"))
    with pytest.raises(InputError, match=f"several that it could be.*--set dataset.source={finished[0]}/data"):
        opened(home, "s")
    assert set(opened(home, "s", **{"dataset.source": finished[0] / "data"}).results().id) == finished[1]["s"]


def test_imagenet_rs_lists_may_move_without_another_download(world, site, tmp_path, monkeypatch):
    site.files["r.tar"] = archive = tarred(
        {f"r/n0{name}/{n}.png": grey(n + 9 * name) for name in (1, 2) for n in (1, 2)}
    )
    monkeypatch.setattr(ImageNetR, "download", Download(f"{site.url}/r.tar", md5(archive).hexdigest()))
    keys = {"dataset__name": "imagenet_r", "dataset__train_list": "1.txt", "dataset__test_list": "2.txt"}

    def at(name, lists):
        folder = write(tmp_path / name, {f"{n}.txt": f"n01/{m}.png\nn02/{m}.png".encode() for n, m in lists.items()})
        project = Project(world, folder, **keys)
        own = json.loads(project.file.read_text())
        project.file.write_text(
            json.dumps({k: v for k, v in own.items() if k not in ("dataset.source", "dataset.side")})
        )
        return project

    first = at("here", {1: 1, 2: 2}).prepare()
    assert (at("there", {1: 1, 2: 2}).id, at("other", {1: 2, 2: 1}).id, site.sent) == (first, None, len(archive))


def test_data_behind_a_link_is_known_where_the_link_is_missing(world, tmp_path):
    (tmp_path / "cluster").mkdir()
    (tmp_path / "cluster/data").symlink_to(shutil.copytree(world.folder / "images", tmp_path / "scratch/v2"))
    first = Project(world, tmp_path / "cluster", dataset__source="./data/").prepare()
    shutil.rmtree(tmp_path / "scratch")
    assert Project(world, tmp_path / "laptop", dataset__source="data").id == first
