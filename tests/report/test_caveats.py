"""What a table says of its own limits, in every format."""

import csv
import io
import json
import re

import pytest

from clsweep.experiment.file import load_experiment
from clsweep.history import DEFINITIONS, LIMITS, METRICS
from clsweep.planning.plan import Plan
from clsweep.report.collapse import COLLAPSED_SIMILARITY, collapse_note
from clsweep.report.footnotes import memory
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.report.text import conclusions, grids
from tests.kit import ONLINE, TASK_AWARE
from tests.report.sweeps import FORMATS, HOSTILE, finish, made_up, planned, said, searched, written

VOTING = {"learner.name": "l2p", "learner.vote_at_test": True}
ORACLE = {"learner.name": "dap", "learner.prompts": "task_specific"}


def lines_of(report):
    return list(csv.DictReader(io.StringIO(render(report, "csv"))))


def test_two_seeds_give_no_interval_and_the_advice_gives_three(world, tmp_path):
    report = made_up(world, tmp_path, {"a": [10.0, 80.0], "b": [75.0, 20.0]})
    for format_name in FORMATS:
        assert said(report, format_name, "An interval needs at least 3 seeds: run again with --set")
    assert (grids(report)[0].rows[1][2].text, lines_of(report)[1]["difference_low"]) == ("+2.50", "")
    advised = re.search('--set "(.*)"', grids(report)[0].caption)[1]
    more = Report(Plan(load_experiment(report.experiment.path, None, [advised]), report.plan.store))
    assert (len(more.with_status("done")), len(more.with_status("pending"))) == (4, 2)


def test_an_interval_stops_at_what_a_difference_can_be_and_says_so(world, tmp_path):
    report = made_up(world, tmp_path, {"a": [10.0, 80.0, 5.0], "b": [75.0, 20.0, 90.0]})
    (grid,) = grids(report)
    assert grid.rows[1][2].text == "+30.00 [-100.00, +100.00]"
    assert grid.caption.endswith("cut to what a difference can be.")
    assert [lines_of(report)[1][f"difference_{end}"] for end in ("low", "high")] == ["-100.0", "100.0"]


@pytest.mark.parametrize(
    ("seeds", "comparison"),
    [
        (1, "(1 paired seed), which may be chance. An interval needs at least 3 seeds"),
        (2, "--set search.final_seeds=3."),
        (3, "[-100.00, +100.00] (95% interval cut to what a difference can be, 3 paired seeds)."),
    ],
)
def test_a_searchs_verdict_keeps_to_the_same_rules(world, tmp_path, seeds, comparison):
    def score(run):
        return {"a_auc": 90.0 if (run.train.lr == 0.1) != (run.seed == 1002) else 5.0}

    report = searched(world, tmp_path, score, space={"train.lr": [0.005, 0.1]}, final_seeds=seeds)
    assert comparison in conclusions(report)[1]
    assert (json.loads(render(report, "json"))["against_defaults"]["a_auc"]["interval"] is None) == (seeds < 3)


@pytest.mark.parametrize(
    ("scenario", "rows", "expected"),
    [
        (ONLINE, {"a": {}, "b": {"learner.name": "simplecil", "train.buffer": 9}}, None),
        (TASK_AWARE, {"a": {"train.buffer": 9}}, None),
        (
            ONLINE,
            {"a": {"train.buffer": 9}, "b": {"learner.name": "er"}},
            "Every run replays from a memory of 9 to 500",
        ),
        (ONLINE, {"a": {}, "b": {"train.buffer": 2000}}, "“b” replays from a memory of 2,000 images."),
        (TASK_AWARE, {"a": {}, "b": {"learner.name": "icarl"}}, "“b” replays from a memory of 20 images a class."),
    ],
)
def test_a_table_says_which_rows_replay(world, tmp_path, scenario, rows, expected):
    report = Report(planned(world, tmp_path, scenario, {"learner.name": "l2p"}, tables={"t": {"rows": rows}}))
    for format_name in set(FORMATS) - {"csv"}:
        assert said(report, format_name, expected or "from a memory") == bool(expected)
    assert bool(lines_of(report)[-1]["replay_memory"]) == bool(expected)


@pytest.fixture(scope="module")
def helped(world, tmp_path_factory):
    """The rows with help score highest, and one of them ties with the best of the rest."""
    rows = {"plain": {}, "better": {"train.lr": 0.1}, HOSTILE[0]: VOTING, "oracle": ORACLE}
    tables = {"t": {"rows": rows, "metrics": ["a_last"]}}
    plan = planned(
        world, tmp_path_factory.mktemp("help"), TASK_AWARE, {"learner.name": "l2p"}, seeds=[1], tables=tables
    )
    for run, score in zip(plan.table_runs, (50.0, 60.0, 60.0, 99.0), strict=True):
        finish(plan, run, a_last=score)
    return Report(plan)


def test_help_at_test_time_is_marked_and_never_best(helped):
    assert [row[0].text for row in grids(helped)[0].rows] == ["plain", "better", f"{HOSTILE[0]} †", "oracle †"]
    assert [line["best"] for line in lines_of(helped)] == ["false", "true", "false", "false"]
    record = json.loads(render(helped, "json"))
    for each in (lines_of(helped), record["runs"], record["tables"][0]["cells"]):
        assert [bool(one["test_time_help"]) for one in each] == [False, False, True, True]


@pytest.mark.parametrize("format_name", sorted(set(FORMATS) - {"csv"}))
def test_the_mark_has_a_footnote_in_which_names_stay_text(helped, format_name):
    assert said(helped, format_name, "† “oracle” is told each test image's task, so it is never marked best.")
    assert said(helped, format_name, f"† “{HOSTILE[0]}” votes across each test batch")
    assert format_name in ("table", "json") or "<script>" not in written(helped, format_name)


def test_a_vote_that_the_protocol_never_takes_is_not_marked(world, tmp_path):
    assert "†" not in render(Report(planned(world, tmp_path, ONLINE, VOTING)), "table")


def test_a_search_that_an_oracle_wins_says_so(world, tmp_path):
    def score(run):
        return {"a_avg": 90.0 if run.learner.is_oracle else 50.0}

    layer, space = TASK_AWARE | {"learner.name": "dap"}, {"learner.prompts": ["both", "task_specific"]}
    report = searched(world, tmp_path, score, layer, space=space, final_seeds=1)
    assert conclusions(report)[-1].startswith("† The winner is told each test image's task")
    for grid in grids(report):
        (row,) = (row for row in grid.rows if row[0].text == "trial 1 †")
        assert not any(cell.is_best for cell in row)
        assert grid.footnotes[-1].startswith("† “trial 1” is told")


def test_the_page_and_json_give_the_fingerprints_and_the_protocols_definitions(world, helped):
    record, page = json.loads(render(helped, "json")), written(helped, "html")
    for key, kind in (("data_fingerprint", "datasets"), ("weights_fingerprint", "backbones")):
        assert {run[key] for run in record["runs"]} == {world.fingerprints[key]}
        assert [each["fingerprint"] for each in record[kind]] == [world.fingerprints[key]]
        assert world.fingerprints[key] in page
    assert record["definitions"] == {"task_aware": DEFINITIONS["task_aware"]}
    assert DEFINITIONS["task_aware"]["a_last"] in page


def test_a_source_is_named_without_its_credentials(world, tmp_path):
    report = Report(planned(world, tmp_path, ONLINE, {"dataset.source": "s3://me:hunter2@bucket/images"}))
    assert json.loads(render(report, "json"))["datasets"][0]["fingerprint"] is None
    for format_name in ("json", "html"):
        assert "s3://bucket/images" in written(report, format_name)
        assert "hunter2" not in written(report, format_name)


def test_each_metric_that_a_protocol_measures_is_defined_and_has_limits(helped):
    (history,) = helped.store.histories([helped.results[helped.runs[0].key]])
    history.task_ends[-1].notes["probe"] = 50.0
    assert set(history.metrics()) == set(DEFINITIONS["task_aware"])
    history.task_aware, history.costs = False, {"gflop": [1.0], "ms": [1.0]}
    assert set(history.metrics()) == set(DEFINITIONS["online"])
    assert set(LIMITS) == set(METRICS) == {name for own in DEFINITIONS.values() for name in own}


def with_similarities(world, folder, rows, accuracies=None):
    """The same rows in two tables. None stands for a result that has no such field."""
    table = {"rows": {label: {"train.lr": 0.001 * (1 + at)} for at, label in enumerate(rows)}, "metrics": ["a_auc"]}
    plan = planned(world, folder, ONLINE, {"learner.name": "l2p"}, seeds=[1, 2], tables={"t": table, "u": table})
    seeds = ((label, value) for label, values in rows.items() for value in values)
    for run, (label, value) in zip(plan.table_runs, seeds, strict=True):
        accuracy = (accuracies or {}).get(label, 20.0)
        finish(plan, run, {} if value is None else {"feature_similarity": value}, a_last=accuracy)
    return Report(plan)


def test_one_note_names_the_rows_whose_features_collapse(world, tmp_path):
    rows = {"fine": [0.1, 0.99], "flat": [0.94, 0.96], "edge": [None, COLLAPSED_SIMILARITY], "old": [None, None]}
    report = with_similarities(world, tmp_path, rows, {"fine": 80.0})
    note = collapse_note(report)
    assert note.startswith(
        f"Features have collapsed for “flat” in “t” (0.95) and “edge” in “t” ({COLLAPSED_SIMILARITY:.2f})."
    )
    assert all(words in note for words in ("hardly tell the images apart", "another backbone", "docs/results.md"))
    for format_name in set(FORMATS) - {"csv"}:
        assert said(report, format_name, note) == 1
    assert [note in line["note"] for line in lines_of(report)] == [False, True, True, False] * 2
    runs = json.loads(render(report, "json"))["runs"]
    assert [run["feature_similarity"] for run in runs] == [value for values in rows.values() for value in values]


def test_features_that_differ_get_no_note(world, tmp_path):
    assert collapse_note(with_similarities(world, tmp_path, {"a": [COLLAPSED_SIMILARITY - 0.01] * 2})) is None


@pytest.mark.parametrize(
    ("accuracy", "rival", "is_noted"),
    [(92, None, False), (92, 99, False), (50, None, False), (30, None, True), (55, 95, True), (30, 32, False)],
)
def test_alike_features_are_noted_only_where_accuracy_has_suffered(world, tmp_path, accuracy, rival, is_noted):
    """Chance is 17%."""
    rows = {"alike": [0.97] * 2} | ({"rival": [0.3] * 2} if rival else {})
    report = with_similarities(world, tmp_path, rows, {"alike": accuracy, "rival": rival})
    assert (collapse_note(report) is not None) == is_noted


def test_released_csv_columns_keep_their_places(world, tmp_path):
    report = Report(planned(world, tmp_path, ONLINE, tables={"t": {"grid": {"train.lr": [0.1, 0.2]}}}))
    assert render(report, "csv").startswith(
        "table,row,column,metric,mean,sd,n,lowest,highest,failed,pending,undefined,difference,difference_low,"
        "difference_high,best,published_mean,published_sd,train.lr,"
    )


@pytest.mark.parametrize(("keys", "said"), [({}, "20 images a class"), ({"learner.total_exemplars": 50}, "50 images")])
def test_a_memory_is_described_by_the_key_that_decides_its_size(world, keys, said):
    assert memory(world.run(TASK_AWARE, {"learner.name": "icarl"}, keys)) == said
