import pytest
from scipy import stats

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.report.output import render
from tests.kit import ONLINE
from tests.report.sweeps import finish, made_up, planned


def column(report, metric="a_auc"):
    return [row[0][metric] for row in report.tables[0].scores]


def test_a_row_is_paired_by_seed_and_corrected_for_the_other_rows(world, tmp_path):
    rows = {"base": [60.0, 70.0, 65.0], "a": [61.0, 71.5, 65.5], "b": [58.0, 72.0, 61.0]}
    base, a, b = column(made_up(world, tmp_path, rows))
    expected = stats.ttest_rel(rows["a"], rows["base"]).confidence_interval(0.975)
    assert a.difference.interval == pytest.approx(tuple(expected))
    assert base.difference is None
    assert [base.is_best, a.is_best, b.is_best] == [False, True, False]


def test_a_row_that_lacks_seeds_says_so_and_neither_wins_nor_is_compared(awkward):
    *whole, broken, unstarted = column(awkward)
    assert (broken.summary.n, broken.failed, broken.pending) == (1, 1, 1)
    assert (unstarted.summary, unstarted.pending) == (None, 3)
    assert broken.summary.mean > max(each.summary.mean for each in whole)
    assert whole[-1].is_best
    assert not broken.is_best
    assert broken.difference is None


def test_nothing_is_compared_with_a_baseline_that_lacks_seeds(world, tmp_path):
    report = made_up(world, tmp_path, {"base": [60.0, 61.0, "failed"], "a": [61.0, 63.0, 65.0]})
    assert [each.difference for each in column(report)] == [None, None]


def test_a_metric_that_a_seed_lacks_is_counted(world, tmp_path):
    report = made_up(world, tmp_path, {"base": [60.0, 62.0, None]})
    assert "61.00 ± 1.41 (n = 2; 1 n/a)" in render(report, "table")


@pytest.mark.parametrize(
    ("change", "is_paired", "has_a_best"),
    [({"train.lr": 0.1}, True, True), ({"scenario.tasks": 2}, False, True), ({"dataset.classes": 4}, False, False)],
)
def test_rows_are_paired_only_on_equal_streams_and_ranked_only_on_equal_data(
    world, tmp_path, change, is_paired, has_a_best
):
    plan = planned(world, tmp_path, ONLINE, seeds=[1, 2], tables={"t": {"rows": {"a": {}, "b": change}}})
    for run in plan.table_runs:
        finish(plan, run)
    figures = column(Report(plan))
    assert [each.summary.n for each in figures] == [2, 2]
    assert (figures[1].difference is not None) == is_paired
    assert any(each.is_best for each in figures) == has_a_best


def test_the_least_forgetting_is_best(world, tmp_path):
    figures = column(made_up(world, tmp_path, {"a": [1.0], "b": [2.0]}, metrics=["forgetting"]), "forgetting")
    best, other = sorted(figures, key=lambda each: not each.is_best)
    assert best.is_best
    assert best.summary.mean < other.summary.mean


@pytest.mark.parametrize(
    ("overrides", "is_shown"),
    [([], True), (["train.precision=bf16"], True), (["train.updates=1"], False), (["dataset.classes=4"], False)],
)
def test_published_values_show_only_beside_the_papers_settings(world, tmp_path, overrides, is_shown):
    plan = made_up(world, tmp_path, {"a": [50.0]}, published={"a": "68.17±4.9"}).plan
    report = Report(Plan(load_experiment(plan.experiment.path, None, overrides), plan.store))
    for format_name in ("table", "md", "csv", "latex", "json"):
        assert ("68.17" in render(report, format_name)) == is_shown
