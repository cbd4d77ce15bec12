"""A user's scenario, data set and metric, and the scalars that a learner logs: from the manual to the reports."""

import json
from itertools import count

import pytest

import clsweep
from clsweep.cli.tracking import fill_mlflow
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.figures.gallery import charts
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.store.results import Results
from clsweep.tracking.location import connect
from tests.examples import example, saved
from tests.kit import ONLINE

QUICK = ONLINE | {"train.updates": 1, "train.augment": "none"}
PROBE = QUICK | {"learner.name": "linear_probe"}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)


def test_the_manuals_examples_are_short():
    assert len(example("lora.py").splitlines()) < 60
    assert len(example("recurring.py").splitlines()) < 30


def test_all_four_kinds_and_logged_scalars_reach_the_store_mlflow_and_the_report(world, tmp_path):
    rows = [f"{path},{path.parent.name},{path.parts[-3]}" for path in sorted(world.folder.glob("images/*/*/*.png"))]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
    names = {"learner": "lora.py", "scenario": "recurring.py", "dataset": "listed.py"}
    own = {f"{section}.name": saved(tmp_path, name) for section, name in names.items()} | {
        "dataset.source": "labels.csv"
    }
    tables = {"t": {"metrics": ["a_last", saved(tmp_path, "weakest.py")]}}
    file, store = world.experiment(tmp_path / "own.yaml", QUICK, own, seeds=[1], tables=tables), world.store()

    experiment = clsweep.load_experiment(file, store=str(store))
    [result], curves = experiment.run(in_process=True, quiet=True).to_dict("records"), experiment.curves()

    report = Report(Plan(load_experiment(file), store))
    assert report.runs[0].data_fingerprint == world.fingerprints["data_fingerprint"]
    [history] = report.store.histories(report.results.values())
    assert result["weakest_class"] == 100 * min(history.evaluations[-1].correct) / 8
    trained = curves.dropna(subset="loss")
    assert list(trained.loss) == pytest.approx(list(trained.fit + 0.01 * trained["size"]))
    assert "Weakest class" in render(report, "md")
    assert "fares worst" in json.loads(render(report, "json"))["definitions"]["online"]["weakest_class"]
    assert charts(report)["scalars-t"].render("png")[0].startswith(b"\x89PNG")
    for _ in ("as it was logged", "rebuilt"):
        [logged] = (client := connect(store, None)).search_runs(["1"], "tags.seed = '1'")
        assert logged.data.metrics["weakest_class"] == result["weakest_class"]
        assert {point.step for point in client.get_metric_history(logged.info.run_id, "fit")} == set(trained.samples)
        client.delete_run(logged.info.run_id)
        fill_mlflow(store, None)


def test_logged_vectors_resume_exactly_and_scoring_logs_nothing(world, tmp_path):
    logging = "        self.log(usage=torch.tensor([1.0, self.training]))\n        return [LowRank"
    name = saved(tmp_path, "lora.py", example("lora.py").replace("        return [LowRank", logging))
    run, store, steps = world.run(QUICK, {"learner.name": name}), world.store(), count()

    def die_after_a_checkpoint():
        if (step := next(steps)) == 2:
            raise KeyboardInterrupt
        return step == 1

    with pytest.raises(KeyboardInterrupt):
        world.train(run, store=store, preempted=die_after_a_checkpoint)
    [resumed] = world.train(run, store=store)
    assert [resumed] == world.train(run)
    assert {each.scalars["usage/1"] for each in resumed.evaluations if each.loss} == {1.0}


@pytest.mark.parametrize("call", ["loss=fit", "**{'a=b': fit}", "big=self.ups", "long=torch.zeros(999)"])
def test_what_cannot_be_logged_fails_the_run_with_the_cause(world, tmp_path, call):
    name = saved(tmp_path, "lora.py", example("lora.py").replace("fit=fit, size=size", call))
    with pytest.raises(AssertionError, match="`log` "):
        world.train(world.run(QUICK, {"learner.name": name}))


def test_a_scenarios_code_and_keys_count_in_the_id_and_its_place_does_not(world, tmp_path):
    def run(folder, text=None, **keys):
        return world.run(PROBE, {"scenario.name": saved(tmp_path / folder, "recurring.py", text)}, keys)

    text = example("recurring.py")
    assert run("a").id == run("b", f"# a remark\n{text}").id
    assert len({run("a").id, run("c", text.replace("- 1", "- 2")).id, run("a", **{"scenario.late": 0.5}).id}) == 3


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("[rows]", "it gave 1 tasks, and scenario.tasks is 3"),
        ("[rows, rows, rows + 99]", "task 2 names a row beyond"),
        ("[rows, rows > 3, rows]", "task 1 must be a list of row numbers"),
        ("[[], [], []]", "every task is empty"),
        ("rows.nothing", "recurring.py, line 18, in make_tasks: return rows.nothing"),
    ],
)
def test_a_scenario_that_gives_no_stream_fails_its_runs_with_the_cause(world, tmp_path, returned, message):
    text = f"{example('recurring.py').rpartition('return')[0]}return {returned}\n"
    run, store = world.run(PROBE, {"scenario.name": saved(tmp_path, "recurring.py", text)}), world.store()
    with pytest.raises(AssertionError):
        world.train(run, store=store)
    assert message in Results(store).failure(run.id)["reason"]


MADE = """
import numpy as np
from PIL import Image
from clsweep.data.settings import OwnDataset

class Made(OwnDataset):
    def images(self, split):
        greys = [np.full((5, 7), shade, np.uint8) for shade in range(36)]
        return [ENTRY for grey, label in zip(greys, np.arange(12).repeat(3)) if split == "train"]
"""


def prepared(tmp_path, store, entry):
    from clsweep.data.prepare import prepare_dataset
    from clsweep.experiment.file import read_dataset

    (tmp_path / "made.py").write_text(MADE.replace("ENTRY", entry))
    return prepare_dataset(store, read_dataset(f"{tmp_path}/made.py:Made", None, ["dataset.side=4"]))


def test_arrays_and_pil_images_are_the_same_data_with_classes_in_numbers_order(tmp_path, store):
    entries = "(grey, label)", "(Image.fromarray(grey), str(label))", "[np.stack([grey] * 3, -1), int(label)]"
    first, *others = (prepared(tmp_path, store, entry) for entry in entries)
    assert first.class_names == list(map(str, range(12)))
    assert {other.fingerprint for other in others} == {first.fingerprint}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("(grey / 9, label)", "train image 0 is float64"),
        ("(grey, 0.5)", "A label is text or a whole number"),
        ("grey", "pairs of an image and a label"),
        ("('gone.png', label)", "gone.png, which is not a file"),
        ("1 / 0", r"made\.py, line 9"),
    ],
)
def test_a_data_set_that_gives_no_images_is_refused_with_the_cause(tmp_path, store, entry, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, store, entry)


def test_entry_points_name_a_scenario_and_a_metric(world, tmp_path, monkeypatch):
    (record := tmp_path / "parts-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: parts\nVersion: 1.0\n")
    points = "[clsweep.scenarios]\nrecurring = recurring:Recurring\n[clsweep.metrics]\nweakest = weakest:WeakestClass\n"
    (record / "entry_points.txt").write_text(points)
    by_path = [saved(tmp_path, name) for name in ("recurring.py", "weakest.py")][0]  # noqa: RUF015
    monkeypatch.syspath_prepend(tmp_path)
    tables = {
        "t": {"grid": {"scenario.name": ["recurring", by_path]}, "metrics": ["weakest"], "set": {"scenario.tasks": 3}}
    }
    plan = Plan(load_experiment(world.experiment(tmp_path / "e.yaml", PROBE, seeds=[1], tables=tables)), world.store())
    installed, from_file = world.train(*plan.table_runs, store=plan.store)
    assert installed == from_file
    assert (
        Report(plan).tables[0].scores[0][0]["weakest"].summary.mean == 100 * min(installed.evaluations[-1].correct) / 8
    )
