"""A table says what differs among its runs, and which of the file's keys a cell has lost."""

import csv
import io
from dataclasses import replace

import pytest

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.planning.precision import AutoPrecision
from clsweep.report.figures.gallery import charts
from clsweep.report.model import Report
from clsweep.report.output import render
from tests.kit import ONLINE
from tests.report.sweeps import FORMATS, finish, planned, said, searched

USUAL = {"torch": "2.11.0", "hardware": "Card A", "workers": 1, "threads": 1}
L2P = {"learner.name": "l2p"}


def with_provenance(world, folder, **rows):
    """Each row gives, for each seed, how its provenance differs from the usual one."""
    tables = {"t": {"rows": {label: {"train.lr": 0.01 / number} for number, label in enumerate(rows, 1)}}}
    plan = planned(world, folder, ONLINE, L2P, seeds=[1, 2], tables=tables)
    for cells, changes in zip(plan.experiment.tables[0].cells, rows.values(), strict=True):
        for run, change in zip(plan.seeded(cells[0].run), changes, strict=True):
            finish(plan, run, {"provenance": USUAL | change})
    return Report(plan)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"torch": "2.12.1"}, "torch version: 2.11.0 and 2.12.1"),
        ({"hardware": "<b>Card_B</b> & 5%"}, "hardware: <b>Card_B</b> & 5% and Card A"),
        ({"workers": 4}, "number of workers: 1 and 4"),
    ],
)
def test_a_cell_that_pools_unlike_runs_says_so_in_every_format(world, tmp_path, change, words):
    report = with_provenance(world, tmp_path, alike=[{}, {"threads": 8}], mixed=[{}, change])
    [table], note = report.tables, f"“mixed” pools runs that differ in {words}."
    assert table.remarks(0) == [note]
    assert all(said(report, name, note) for name in FORMATS)
    assert note in charts(report)["accuracy-t"].caption_file
    lines = csv.DictReader(io.StringIO(render(report, "csv")))
    assert {line["row"] for line in lines if note in line["note"]} == {"mixed"}


def test_cells_that_ran_on_different_machines_are_named(world, tmp_path):
    report = with_provenance(world, tmp_path, a=[{}, {}], b=[{"hardware": "Card B"}] * 2)
    assert all(said(report, name, "The cells differ in hardware: Card A in “a”; Card B in “b”.") for name in FORMATS)


def test_a_learners_caution_is_a_footnote_too(world, tmp_path):
    report = report_of(world, tmp_path, ONLINE | {"learner.name": "misa"})
    assert all(said(report, name, "and not the published method.") for name in FORMATS)


def test_a_table_says_when_auto_came_to_different_precisions(world, tmp_path):
    tables = {"t": {"rows": {"a": {}, "b": {"train.lr": 0.1}}}}
    plan = planned(world, tmp_path, ONLINE, L2P, {"train.precision": "auto"}, seeds=[1], tables=tables)
    for [cell], precision in zip(plan.experiment.tables[0].cells, ("fp32", "bf16"), strict=True):
        AutoPrecision(plan.store, precision).settle(precision)
        finish(plan, plan.bind(replace(cell.run, train=replace(cell.run.train, precision=precision)), 1), {})
    plan.refresh()
    assert said(Report(plan), "md", "The cells differ in precision: fp32 in “a”; bf16 in “b”.")


def report_of(world, folder, layer, overrides=(), profile=None, **outline):
    path = world.experiment(folder / "e.yaml", layer, **outline)
    return Report(Plan(load_experiment(path, profile, overrides), world.prepared))


TASKS = "scenario.tasks is 5, not the 3 that was set"
POOL = L2P | {"learner.pool_size": 7}
OTHER_SCENARIO, OTHER_LEARNER = {"b": {"scenario": "i_blurry"}}, {"b": {"learner": "mvp"}}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"tables": {"t": {"rows": {"a": {}} | OTHER_SCENARIO}}}, TASKS),
        ({"tables": {"t": {"columns": {"scenario.name": ["si_blurry", "i_blurry"]}}}}, TASKS),
        ({"tables": {"t": {"set": {"scenario": "i_blurry"}}}}, TASKS),
        ({"tables": {"t": {"rows": OTHER_SCENARIO, "tune": {"space": {"train.lr": [0.1, 0.2]}}}}}, TASKS),
        ({"tables": {"t": {"rows": OTHER_LEARNER}}}, "learner.pool_size is 10, not the 7 that was set"),
        ({"profiles": OTHER_SCENARIO, "profile": "b"}, TASKS),
        ({"overrides": ["scenario=i_blurry"]}, TASKS),
        ({"overrides": ["scenario=cil", "scenario=si_blurry"]}, TASKS),
        ({"overrides": ["dataset=digits"]}, "dataset.train_per_class is none, not the 12 that was set"),
        ({"overrides": ["backbone=timm/vit_tiny_patch16_224"]}, "backbone.image_size is 224, not the 16 that was set"),
    ],
)
def test_a_key_that_a_name_drops_is_told_in_the_plan_and_in_every_format(world, tmp_path, arguments, words):
    report = report_of(world, tmp_path, ONLINE | POOL | {"dataset.train_per_class": 12}, **arguments)
    assert sum(words in note for note in report.experiment.notes) == 1
    assert all(said(report, name, f"{words}: naming another") for name in FORMATS)


@pytest.mark.parametrize(
    "row",
    [
        {"scenario": "si_blurry"},
        {"scenario": {"name": "i_blurry", "tasks": 2}},
        {"scenario": {"name": "i_blurry", "tasks": None}},
        {"scenario": None},
        {"learner": "linear_probe"},
        {"learner": {"name": "mvp", "pool_size": 7}},
    ],
    ids=["the same name", "set again", "null", "reset", "no such key", "set to the same"],
)
def test_nothing_is_said_of_a_key_that_was_not_lost(world, tmp_path, row):
    layer = ONLINE | POOL | {"scenario.blurry_ratio": 0.1}
    report = report_of(world, tmp_path, layer, tables={"t": {"rows": {"a": {}, "b": row}}})
    assert (report.experiment.notes, report.tables[0].remarks(0)) == ([], [])


def test_a_search_tells_what_its_choices_dropped(world, tmp_path):
    def score(run):
        return {"a_auc": 60.0 if run.learner.name == "mvp" else 50.0}

    report = searched(world, tmp_path, score, ONLINE | POOL, space={"learner.name": ["l2p", "mvp"]}, final_seeds=1)
    words = "In “trial 1”, learner.pool_size is 10, not the 7 that was set"
    assert any("with mvp, learner.pool_size is 10" in note for note in report.experiment.notes)
    assert all(said(report, name, words) >= 2 for name in FORMATS)  # among the trials, and among the finalists
