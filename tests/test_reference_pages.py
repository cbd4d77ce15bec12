"""The reference pages name everything, their table of learners is true, and their examples work."""

import argparse
import json
import re
import shlex

import pytest
import safetensors.torch
import torch
from typer.testing import CliRunner

from clsweep.check.synthetic import SIDE
from clsweep.cli import app
from clsweep.experiment.catalogue import sections
from clsweep.experiment.file import load_experiment
from clsweep.history import METRICS
from clsweep.planning.plan import Plan
from tests.examples import PAGES, ROOT, blocks, example

LEARNERS = sections()["learner"]


def section(page, heading):
    return re.split(r"\n#+ ", PAGES[page].partition(f"\n## {heading}\n")[2])[0]


def table(text):
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\|.*", text))
    return [dict(zip(header, row, strict=True)) for row in rows]


def names_in(text):
    return set(re.findall(r"`(\w+)`", text))


def first_column(text):
    return {name for row in table(text) for name in names_in(next(iter(row.values())))}


def row_of(learner):
    [row] = [row for row in table(section("methods.md", "All learners")) if row["Learner"] == f"`{learner}`"]
    return row


def test_the_tables_name_just_what_is_built_in():
    assert first_column(section("methods.md", "All learners")) == set(LEARNERS)
    assert first_column(PAGES["protocols.md"].partition("\n## ")[0]) == set(sections()["scenario"])
    assert first_column(section("protocols.md", "Metrics")) == set(METRICS)
    own = set(re.findall(r"`name: (\w+)`", PAGES["data.md"]))
    assert first_column(section("data.md", "Built-in data sets")) | own == set(sections()["dataset"])


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learners_row_says_where_it_runs(name):
    settings, said = LEARNERS[name], row_of(name)["Runs in"].partition(":")[0].split(", ")
    words = {"online": "online", "task_aware": "new classes" if settings.needs_new_classes_because else "tasks"}
    assert said == [words[protocol] for protocol in settings.protocols]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learners_row_names_the_programs_of_its_vectors(name):
    row = row_of(name)
    programs = set(re.findall(r"(\S+/\S+) ([0-9a-f]{7})\b", row["Checked against"]))
    vectors = json.loads((ROOT / "tests/parity/vectors" / f"{name}.json").read_text(encoding="utf-8"))
    assert vectors.get("cases") or vectors["none"]
    assert programs == {(case["source"], case["commit"][:7]) for case in vectors.get("cases", {}).values()}
    assert programs or row["Checked against"].startswith("no program")


def test_the_upgrade_note_names_the_corrected_learners():
    [note] = re.findall(r"\*\*Corrected learners\.\*\*(.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    assert names_in(note) == {name for name, settings in LEARNERS.items() if settings.revision > 1}


@pytest.mark.parametrize("line", "".join(blocks("data.md", "yaml")).splitlines())
def test_the_examples_of_data_can_be_planned(line, tmp_path, store):
    (tmp_path / "birds").mkdir()
    (tmp_path / "lists").mkdir()
    for name in ("birds/labels.csv", "birds.zip", "lists/train.txt", "lists/test.txt"):
        (tmp_path / name).touch()
    (tmp_path / "e.yaml").write_text(line.replace("/data/cifar-100-python", "birds"), encoding="utf-8")
    plan = Plan(load_experiment(tmp_path / "e.yaml"), store)
    plan.check()
    assert {run.dataset.name for run in plan.table_runs} == set(re.findall(r"name: (\w+)", line))


@pytest.fixture
def enter(world, tmp_path, monkeypatch):
    """Enters a command in an empty folder. An experiment gets the tiny backbone, and few images."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLSWEEP_STORE", raising=False)
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)

    def enter(line, *overrides):
        words = shlex.split(line)[1:]
        for name in re.findall(r"\w+\.(?:yaml|txt)", line):
            (tmp_path / name).write_text(example(name), encoding="utf-8")
        if ".yaml" in line:
            tiny = [f"backbone.name={world.folder / 'vit'}", f"backbone.image_size={SIDE}", "train.precision=fp32"]
            words += [f"--set={each}" for each in (*tiny, "dataset.train_per_class=4", *overrides)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        return result.output

    return enter


def commands(page):
    return "".join(blocks(page, "sh")).splitlines()


@pytest.mark.slow
def test_the_examples_of_scenarios_train(enter):
    for line in commands("protocols.md"):
        enter(line)
    runs = json.loads(enter("clsweep runs --columns scenario.name,scenario.tasks,scenario.class_order --format json"))
    assert sorted((run["scenario.name"], run["scenario.tasks"]) for run in runs) == [("cil", 4)] * 2 + [("domain", 3)]
    assert [9, 7, 5, 3, 1, 0, 2, 4, 6, 8] in [run["scenario.class_order"] for run in runs]


def test_the_example_of_a_folder_is_shown(enter, world, tmp_path):
    (tmp_path / "my_images").symlink_to(world.folder / "images" / "train")
    enter(*commands("data.md"))
    assert len(list(tmp_path.glob("clsweep-data/*.png"))) == 2


def test_the_example_of_a_checkpoint_is_prepared(enter, world, tmp_path):
    weights = safetensors.torch.load_file(world.folder / "vit" / "model.safetensors")
    student = {f"module.backbone.{name}": 0.5 * tensor for name, tensor in weights.items()}
    teacher = {f"backbone.{name}": 0.9 * tensor for name, tensor in weights.items()}
    torch.save({"student": student, "teacher": teacher, "args": argparse.Namespace(lr=1)}, "checkpoint.pth")
    # A new name starts the section afresh, so the example's other keys are given again.
    keys = re.findall(r"(weights|checkpoint_key): ([\w.]+)", example("dino.yaml"))
    enter(*commands("backbones.md"), *(f"backbone.{key}={value}" for key, value in keys))
    [stored] = tmp_path.glob("clsweep-store/backbones/*/*.safetensors")
    assert torch.equal(safetensors.torch.load_file(stored)["cls_token"], teacher["backbone.cls_token"])
