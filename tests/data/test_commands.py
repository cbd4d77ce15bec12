"""`data show`, `data prepare` and `run` on sources that draw notes, in this process."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.data.images import Images
from clsweep.data.manifest import Manifest
from clsweep.data.prepare import prepare_dataset
from clsweep.data.settings import OwnFolder, OwnList
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.report.figures.contact_sheet import mosaic
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.sources import READERS_REVISION
from tests.data.test_earlier_stores import point_as_before
from tests.data.trees import grey, pets, prepare, renamed, write


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def here(tmp_path, monkeypatch, world):
    """An experiment file that lies among its images, with the working directory there too."""
    monkeypatch.chdir(write(tmp_path / "here", renamed(renamed(pets(), "train/", "Training/"), "test/", "Testing/")))
    settings = {"dataset.source": ".", "dataset.side": 4, "scenario.name": "i_blurry", "scenario.tasks": 1}
    return world.experiment(tmp_path / "here/e.yaml", settings, learner="linear_probe", seeds=1)


def test_data_show_prints_counts_notes_and_twins_and_leaves_the_data_as_it_was(here):
    write(here.parent, {"Testing/dog/copy.png": grey(1), "val/cat/7.png": grey(7), "val/dog/8.png": grey(8)})
    assert "Left out: 'val'" in command("data", "prepare", "folder", "--source", ".", "--set", "dataset.side=4")
    for _ in range(2):
        shown = command("data", "show", here)
        assert "Preparing" not in shown and "Left out: 'val'" in shown
        assert [line.split() for line in shown.splitlines() if line.startswith(("cat", "dog"))] == [
            ["cat", "2", "1"],
            ["dog", "2", "2"],
        ]
        assert "The training set is 'Training', and the test set is 'Testing'." in shown
        assert "1 of the 3 test images" in shown and "Testing/dog/copy.png is Training/cat/1.png" in shown
    for picture in ("e-images.png", "e-stream.png"):
        assert np.ptp(Image.open(here.parent / "clsweep-data" / picture)) > 0


def test_data_show_takes_a_name_and_keeps_terminal_codes_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write(tmp_path / "my: pets", renamed(pets(), "cat", "\x1b[2J$x$"))
    shown = command("data", "show", "folder", "--source", source.name, "--set", "dataset.side=4", "--out", "seen")
    assert r"\x1b[2J$x$" in shown and "\x1b" not in shown and "No test image has" in shown
    assert sorted(path.name for path in (tmp_path / "seen").iterdir()) == ["folder-images.png", "folder-stream.png"]
    with pytest.raises(InputError, match="Did you mean 'cifar100'"):
        command("data", "show", "cifar1000")


def test_the_contact_sheet_has_a_row_for_each_class_and_a_side_for_each_split():
    def images(shades, labels):
        return Images.of(np.uint8(shades)[:, None, None, None] * np.ones((4, 4, 3), np.uint8), torch.tensor(labels))

    sheet = mosaic(np.arange(2), images([1, 2, 3], [1, 0, 1]), images([4, 5], [0, 1]))
    pitch = len(sheet) // 2
    assert [[shade for shade in row if shade != 255] for row in sheet[::pitch, ::pitch, 0].tolist()] == [
        [2, 4],
        [1, 3, 5],
    ]
    assert sheet[0, 7 * pitch, 0] == 4


@pytest.mark.slow
def test_a_misread_source_is_prepared_anew_and_its_old_runs_still_open(here, tmp_path):
    """The first revision took Training and Testing for the classes, as `layout: class` does on request."""
    store = Store(tmp_path / "store")
    old = prepare(store, "folder", here.parent, layout="class").manifest
    [old_id] = clsweep.load_experiment(here, store=str(store), overrides={"dataset.layout": "class"}).run(
        in_process=True, quiet=True
    )["id"]
    origin = OwnFolder(name="folder", source=str(here.parent), side=4).origin()
    point_as_before(store, "datasets", origin, here.parent, old.fingerprint)
    planned = command("plan", here, "--store", store)
    assert "1 pending" in planned and f"misread it. Runs on the old form, {old.fingerprint}" in planned

    first, second = (command("run", here, "--in-process", "--store", store) for _ in range(2))
    assert "Preparing the data" in first and "Preparing" not in second
    assert all(f"misread it. Runs on the old form, {old.fingerprint}" in each for each in (first, second))
    [new_id] = {name.removesuffix(".json") for name in store.names("results")} - {old_id}
    names = [clsweep.load_model(each, store=str(store)).class_names for each in (old_id, new_id)]
    assert names == [["Testing", "Training"], ["cat", "dog"]]


def test_the_file_is_not_checked_against_a_misreading(here, tmp_path):
    store, source = Store(tmp_path / "store"), here.parent
    for split in ("Training", "Testing"):
        shutil.copytree(source / split / "dog", source / split / "fox")
    here.write_text(json.dumps(json.loads(here.read_text()) | {"dataset.classes": 3}))
    two_classes = prepare(store, "folder", source, layout="class").manifest.fingerprint
    point_as_before(
        store, "datasets", OwnFolder(name="folder", source=str(source), side=4).origin(), source, two_classes
    )
    clsweep.load_experiment(here, store=str(store))
    assert "3 classes" in command("data", "show", here, "--store", store)


def listed(header, *values):
    rows = [f"{path},{values[row % len(values)]}" for row, path in enumerate(sorted(pets()))]
    return pets() | {"list.csv": "\n".join([header, *rows]).encode()}


@pytest.mark.parametrize(
    ("tree", "keys"),
    [
        (listed("path,fold", 0, 1), {"name": "list", "source": "list.csv"}),
        (listed(",7", "a", "b"), {"name": "list", "source": "list.csv"}),
        (
            listed("path,label", "a", "b", "a", "b", "NA", "b"),
            {"name": "list", "source": "list.csv", "split_column": "none", "test_share": 0.5},
        ),
        (renamed(pets(), "test/", "test 1/") | renamed(pets(), "test/", "test: 2/"), {"name": "folder", "source": "."}),
    ],
)
def test_each_line_that_a_refusal_offers_settles_it(tmp_path, tree, keys):
    file = write(tmp_path / "data", tree) / "e.yaml"

    def shown(line):
        file.write_text(
            f"dataset: {json.dumps(keys | {'side': 4})}\nscenario: {{name: cil, tasks: 1}}\nlearner: simplecil\n{line}"
        )
        try:
            return prepare_dataset(Store(tmp_path / "store"), load_experiment(file).templates[0].dataset).fingerprint
        except InputError as error:
            return str(error)

    lines = re.findall(r"^  (dataset\..*)", shown(""), re.MULTILINE)
    outcomes = set(map(shown, lines))
    assert len(outcomes) > 1 and not any("Put the line" in each for each in outcomes)


@pytest.mark.parametrize("revision", range(2, READERS_REVISION))
def test_no_earlier_stamp_vouches_for_a_list_whose_splits_were_pooled(tmp_path, monkeypatch, revision):
    monkeypatch.chdir(write(tmp_path, listed("path,label", "cat", "dog", "cat", "cat", "dog", "dog")))
    store, keys = Store(tmp_path / "store"), {"name": "list", "source": str(tmp_path / "list.csv"), "side": 4}
    pooled = prepare(store, **keys, split_column="none").manifest.fingerprint
    right = prepare(store, **keys).manifest.fingerprint
    path = f"sources/datasets-{digest(OwnList(**keys).origin())}.json"
    store.write(path, store.read(path) | {"fingerprint": pooled, "revision": revision})
    assert pooled != right and Manifest.find(store, OwnList(**keys)) is None
    said = command("data", "prepare", "list", "--source", "list.csv", "--set", "dataset.side=4", "--store", store)
    assert f"Runs on the old form, {pooled}" in " ".join(said.split())
