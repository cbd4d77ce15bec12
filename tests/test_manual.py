"""The how-to pages are followed as they are written, on the tiny world and without Ray."""

import argparse
import csv
import re
import shlex
import shutil
from contextlib import chdir
from itertools import islice

import pytest
import safetensors.torch
import torch
from typer.testing import CliRunner

import clsweep
from clsweep.check.synthetic import CLASSES, SIDE
from clsweep.cli import app
from clsweep.report.figures.gallery import charts
from tests.examples import blocks, example

pytestmark = pytest.mark.slow

QUICKER = {
    "spread.yaml": ["seeds=[1]", "scenario.tasks=2"],
    "first.yaml": ["tables.methods.tune.trials=2", "tables.methods.tune.final_seeds=1"],
    "tuned.yaml": ["search.trials=2", "search.final_seeds=1", "search.finalists=1", "seeds=[1]"],
}


class Reader:
    """Someone at work in a folder that holds `my_images`."""

    def __init__(self, world, folder):
        self.folder = folder
        self.tiny = [f"backbone.name={world.folder / 'vit'}", f"backbone.image_size={SIDE}", "train.precision=fp32"]
        self.tiny += ["dataset.name=folder", "dataset.source=my_images", f"dataset.side={SIDE}"]
        self.tiny += ["train.batch_size=24", "train.updates=1", "train.eval_every=24", "train.augment=none"]
        shutil.copytree(world.folder / "images" / "train", folder / "my_images")
        for name in ("first.yaml", "tuned.yaml", "prompts.yaml", "spread.yaml", "spread.py"):
            (folder / name).write_text(example(name), encoding="utf-8")
        weights = safetensors.torch.load_file(world.folder / "vit" / "model.safetensors")
        wrapped = {f"module.{name}": 0.9 * tensor for name, tensor in weights.items()}
        torch.save({"state_dict": wrapped, "args": argparse.Namespace(lr=1)}, folder / "my_checkpoint.pth")

    def enters(self, line):
        words = shlex.split(line, comments=True)[1:]
        if files := [word for word in words[:3] if word.endswith(".yaml")]:
            at = words.index(files[0]) + 1
            words[at:at] = [f"--set={each}" for each in (*self.tiny, *QUICKER.get(files[0], ()))]
        if "RUN_ID" in words:
            words[words.index("RUN_ID")] = self.runs("split=test")["id"][0][:8]
        words += {"run": ["--in-process"], "submit": ["--dry-run"]}.get(words[0], [])
        with chdir(self.folder):
            result = CliRunner().invoke(app, words, catch_exceptions=False, env={"CLSWEEP_STORE": None})
        assert result.exit_code == 0, f"{line}\n{result.output}"
        return result.output

    def follows(self, page, holding=""):
        """The output of each of the page's commands that hold this text."""
        lines = "".join(blocks(page, "sh", "bash")).splitlines()
        return [self.enters(line) for line in lines if line.startswith("clsweep ") and holding in line]

    def runs(self, *conditions):
        return clsweep.load_runs(*conditions, store=self.folder / "clsweep-store")

    def reads(self, name):
        return (self.folder / name).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def tutorial(world, tmp_path_factory):
    reader = Reader(world, tmp_path_factory.mktemp("reader"))
    with pytest.MonkeyPatch.context() as patch:
        # Figures take most of the time, so each report draws only its first, and MLflow gets none.
        patch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)
        for module in ("gallery", "files"):
            patch.setattr(f"clsweep.report.figures.{module}.charts", lambda *of: dict(islice(charts(*of).items(), 1)))
        yield reader, reader.follows("tutorial.md")


@pytest.fixture
def reader(tutorial):
    return tutorial[0]


def test_the_tutorial_gives_a_tuned_table_and_a_page_for_both_backbones(tutorial):
    reader, (shown, _, trained, _, retrained, _) = tutorial
    assert f"{CLASSES} classes" in shown
    assert len(list(reader.folder.glob("clsweep-data/*.png"))) == 2
    for output in (trained, retrained):
        assert re.search(r"\nMVP +\d+\.\d\d", output)
        assert "what tuning gave" in output
    for name in ("report.html", "checkpoint.html"):
        assert all(words in reader.reads(name) for words in ("what tuning gave", "Linear probe", "<img"))
    assert "my_checkpoint.pth" in reader.reads("checkpoint.html")
    assert "my_checkpoint.pth" not in reader.reads("report.html")


def test_the_store_is_searched_checked_and_copied(reader, capsys):
    found, table, shown, usage, cleaned, verified, repaired, copied, report = reader.follows("store.md")
    assert "nothing to set aside" in repaired
    assert "MVP" in found
    assert "Linear probe" not in found
    assert [row["id"] for row in csv.DictReader(table.splitlines())] == list(reader.runs()["id"])
    [repetition] = reader.folder.glob("again/*.yaml")
    assert repetition.name in shown
    assert all(words in usage + verified + cleaned for words in ("features", "is sound", "nothing to delete"))
    assert f"Copied {len(reader.runs())} new runs" in copied
    assert re.search(r"\nMVP +\d+\.\d\d", report)
    with chdir(reader.folder):
        exec(*blocks("store.md", "python"), {})
    assert "linear_probe" in capsys.readouterr().out


def test_the_search_names_a_winner(reader):
    trained, winner, _ = reader.follows("search.md")
    assert (reader.folder / "search.db").read_bytes().startswith(b"SQLite")
    assert "winner.yaml" in trained
    assert re.search(r"pool_size: (5|10|20)\b", winner)


def test_reports_come_as_latex_and_figures(reader):
    reader.follows("reports.md", "tables.tex")
    assert r"\toprule" in reader.reads("tables.tex")
    assert {path.suffix for path in reader.folder.glob("figures/*")} == {".pdf", ".png", ".tex", ".txt"}


def test_a_model_predicts(reader):
    for name in ("cat.jpg", "dog.png"):
        shutil.copy(reader.folder / "my_images" / "class0" / "00.png", reader.folder / name)
    [predicted] = reader.follows("models.md")
    assert re.fullmatch(r"cat\.jpg\tclass\d\ndog\.png\tclass\d\n", predicted)


def test_the_experiment_file_asks_for_the_runs_that_its_page_counts(reader):
    whole, cut = reader.follows("experiment-file.md")
    assert "12 runs" in whole
    assert "4 runs" in cut


def test_a_second_command_trains_nothing_again(reader):
    reader.follows("faults.md", "--max-hours")
    results = reader.folder / "clsweep-store" / "results"
    before = {path: path.stat().st_mtime_ns for path in results.iterdir()}
    assert re.search(r"\nMVP +\d+\.\d\d", reader.enters(blocks("faults.md", "sh")[0].splitlines()[1]))
    assert {path: path.stat().st_mtime_ns for path in results.iterdir()} == before


def test_a_variation_is_described_and_compared_with_its_parent(reader):
    """`tests/check/test_check.py` checks it, with the manual's other examples."""
    [listed], [trained] = (reader.follows("own-learner.md", f"clsweep {each}") for each in ("list", "run"))
    assert "select_entries(self, batch, distances_BP)" in listed
    assert re.findall(r"\n(MVP|Ours) +\d+\.\d\d", trained) == ["MVP", "Ours"]


def test_the_slurm_submission_makes_a_batch_script(reader):
    [script] = reader.follows("slurm.md", "submit first.yaml --nodes")
    assert all(f"#SBATCH --{option}" in script for option in ("nodes=2", "partition gpu", "cpus-per-task=16"))
