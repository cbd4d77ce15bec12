import math
import shutil
from html import unescape

import matplotlib
import numpy as np
import pytest
import safetensors.numpy
from matplotlib.figure import Figure

from clsweep.planning.plan import Plan
from clsweep.report.figures import chart as style
from clsweep.report.figures.gallery import Gallery, charts
from clsweep.report.figures.search import importances
from clsweep.report.figures.streams import planned_stream_chart
from clsweep.report.model import Report
from clsweep.report.output import render, write_figures
from clsweep.store.files import Store
from clsweep.store.results import Results, history_path, model_path
from tests.kit import ONLINE, TASK_AWARE
from tests.report.sweeps import HOSTILE, fail, finish, planned, searched, trained

L2P = {"learner.name": "l2p", "learner.top_k": 1}


def drawn(chart):
    figure = Figure()
    chart.draw(figure)
    return figure.axes


def pixels(axes):
    return axes.images[0].get_array().filled(np.nan)


def histories(report, runs):
    return report.store.histories(report.results[run.key] for run in runs)


@pytest.fixture(scope="module")
def mvp(world, tmp_path_factory):
    rows = {"Baseline": {"learner.mask": False}, "MVP": {}}
    settings = {"learner.name": "mvp", "train.updates": 1, "train.augment": "none"}
    folder = tmp_path_factory.mktemp("mvp")
    return trained(planned(world, folder, ONLINE, settings, seeds=[1, 2], tables={"t": {"rows": rows}}))


@pytest.fixture(scope="module")
def pools(world, tmp_path_factory):
    """a_auc is pool size + 10 × top-k ± 1, but one run of one cell has failed."""
    table = {"grid": {"learner.pool_size": [5, 10, 20], "learner.top_k": [1, 2]}, "metrics": ["a_auc", "plasticity"]}
    plan = planned(world, tmp_path_factory.mktemp("pools"), ONLINE, L2P, seeds=[1, 3], tables={"t": table})
    for run in plan.table_runs:
        if (run.learner.pool_size, run.learner.top_k, run.seed) == (20, 2, 3):
            fail(plan, run)
        else:
            finish(plan, run, a_auc=run.learner.pool_size + 10 * run.learner.top_k + run.seed - 2)
    return Report(plan)


@pytest.mark.slow
@pytest.mark.parametrize(("path_of", "lost"), [(history_path, slice(3)), (model_path, slice(2, 3))])
def test_a_damaged_history_or_model_costs_the_figures_only_its_run(mvp, tmp_path, monkeypatch, path_of, lost):
    def quickly(chart, *suffixes):
        notes.extend(chart.notes)
        return [bytes(len(drawn(chart)))] * len(suffixes)

    notes = []
    monkeypatch.setattr(style.Chart, "render", quickly)
    store = Store(shutil.copytree(mvp.plan.store.local_path(), tmp_path / "store"))
    for run in mvp.runs[lost]:
        store.write_bytes(path_of(mvp.results[run.key]), b"cut")
    report = Report(Plan(mvp.experiment, store))
    on_the_page = render(report, "html").count("data:image/png")
    assert on_the_page == write_figures(report, tmp_path / "figures") == len(charts(mvp))
    assert any("MVP (1 pending)" in note for note in notes)
    assert report.is_complete


def test_figures_appear_only_where_they_apply(world, tmp_path, mvp, pools):
    assert list(charts(Report(planned(world, tmp_path, ONLINE)))) == []
    assert list(charts(mvp)) == ["accuracy-t", "task-matrix-t", "stream", "mvp"]
    swept = {"sensitivity-t-pool_size", "sensitivity-t-top_k", "grid-t-pool_size-top_k"}
    assert set(charts(pools)) == {"accuracy-t", "task-matrix-t", "stream", *swept}


def test_the_anytime_curve_averages_to_a_auc(mvp):
    (axes,) = drawn(charts(mvp)["accuracy-t"])
    means = [row[0]["a_auc"].summary.mean for row in mvp.tables[0].scores]
    assert [line.get_ydata().mean() for line in axes.lines] == pytest.approx(means)


def spreads(axes):
    """The lowest and the highest point of each band and bar."""
    heights = [path.vertices[:, 1] for each in axes.collections for path in each.get_paths()]
    heights += [np.array([span.get_y(), span.get_y() + span.get_height()]) for span in axes.patches]
    return [(own.min(), own.max()) for own in heights if len(own) and np.isfinite(own).all()]


@pytest.mark.parametrize(("seeds", "bands", "bars"), [([1, 2], 0, 0), ([1, 2, 3], 3, 3)])
def test_bands_and_bars_need_three_seeds_and_stay_within_the_metric(world, tmp_path, seeds, bands, bars):
    table = {"rows": {"named": {}}, "grid": {"train.lr": [0.1, 0.2]}, "metrics": ["a_auc"]}
    plan = planned(world, tmp_path, ONLINE, L2P, seeds=seeds, tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run, a_auc=100.0 * ((run.seed == 1) == (run.train.lr == 0.1)))
    every = charts(Report(plan))
    for name, expected in (("accuracy-t", bands), ("sensitivity-t-lr", bars)):
        found = spreads(drawn(every[name])[0])
        assert len(found) == expected
        assert all(0 <= low < high <= 100 for low, high in found)
        assert any("at least 3 seeds" in note for note in every[name].footnotes) == (not expected)


def test_figures_mark_help_at_test_time_and_never_colour_it_best(world, tmp_path, monkeypatch):
    table = {"grid": {"learner.vote_at_test": [False, True], "train.lr": [0.1, 0.2]}, "metrics": ["a_last"]}
    plan = planned(world, tmp_path, TASK_AWARE, L2P, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run, a_last=90.0 if run.learner.vote_at_test else 50.0)
    every = {name: chart for name, chart in charts(Report(plan)).items() if chart.subject}
    np.testing.assert_array_equal(pixels(drawn(every["grid-t-vote_at_test-lr"])[0]), [[50, np.nan], [50, np.nan]])
    assert all("†" not in axes.get_title() for axes in drawn(every["task-matrix-t"]))
    monkeypatch.setitem(style._STYLE, "svg.fonttype", "none")
    for name in ("accuracy-t", "sensitivity-t-lr", "grid-t-vote_at_test-lr"):
        text = every[name].render("svg")[0].decode()
        assert text.count("†") == 3  # two cells, and the footnote
        assert "This run has" in text


def test_the_matrix_is_the_mean_over_seeds(pools):
    by_seed = [each.task_matrix() for each in histories(pools, pools.tables[0].runs[0][0])]
    expected = np.array(by_seed, dtype=float).mean(axis=0)
    np.testing.assert_allclose(pixels(drawn(charts(pools)["task-matrix-t"])[0]), expected)


def test_the_planned_stream_is_the_one_that_is_trained_on(mvp):
    before, after = drawn(planned_stream_chart(mvp.plan)), drawn(charts(mvp)["stream"])
    for seed, history in enumerate(histories(mvp, mvp.tables[0].runs[0][0])):
        assert np.nan_to_num(pixels(before[seed])).tolist() == history.stream
        assert np.nan_to_num(pixels(after[seed])).tolist() == history.stream


def test_mvp_shows_the_masks_of_a_run_that_has_them(mvp):
    run = mvp.tables[0].runs[1][0][0]
    (history,), stored = histories(mvp, [run]), safetensors.numpy.load(mvp.store.model(mvp.results[run.key]))
    masks, usage, drift = map(pixels, drawn(charts(mvp)["mvp"])[:3])
    np.testing.assert_allclose(masks, 2 / (1 + np.exp(-stored["masks_PC"][:, history.classes])), rtol=1e-5)
    np.testing.assert_allclose(usage @ np.sum(history.stream, axis=1) / 100, stored["counts_P"])
    assert drift[:, -1].tolist() == history.task_ends[-1].notes["key_drift"]


def test_sensitivity_draws_a_line_for_each_value_of_the_other_key(pools):
    chart = charts(pools)["sensitivity-t-pool_size"]
    (axes,) = drawn(chart)  # online runs have no plasticity
    one, _, two, hollow = (line.get_xydata().tolist() for line in axes.lines)
    assert one == [[5, 15], [10, 20], [20, 30]]
    assert (two, hollow) == ([[5, 25], [10, 30], [20, 39]], [[20, 39]])
    assert chart.notes == ["Incomplete: pool_size=20, top_k=2 (1 failed)."]


def test_the_grid_leaves_an_incomplete_cell_uncoloured(pools):
    axes = drawn(charts(pools)["grid-t-pool_size-top_k"])[0]
    np.testing.assert_array_equal(pixels(axes), [[15, 20, 30], [25, 30, np.nan]])
    assert "1 failed" in [text.get_text() for text in axes.texts]


def test_fixed_lambda_is_drawn_against_the_dynamic_one_on_its_own_data(world, tmp_path):
    rows = {"DAP": {}, "stable": {"learner.lambda": 1}, "plastic": {"learner.lambda": 0}}
    table = {"rows": rows, "columns": {"dataset.train_per_class": [8, 16]}}
    plan = planned(world, tmp_path, TASK_AWARE, {"learner.name": "dap"}, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run, a_avg={"dynamic": 70, 0: 50, 1: 60}[run.learner.lambda_] + run.dataset.train_per_class)
    lines = [list(line.get_ydata()) for line in drawn(charts(Report(plan))["lambda-t"])[0].lines]
    assert list(filter(None, lines)) == [[58, 68], [66, 76], [78, 78], [86, 86]]


def test_task_aware_runs_show_task_ends_and_the_probe(world, tmp_path):
    settings = {"learner.name": "dap", "train.linear_probe": True, "train.epochs": 1}
    report = trained(planned(world, tmp_path, TASK_AWARE, settings, seeds=[1]))
    for name, metric in (("accuracy-sweep", "a_avg"), ("probe-sweep", "probe_avg")):
        x, y = drawn(charts(report)[name])[0].lines[0].get_data()
        assert (x.tolist(), y.mean()) == ([1, 2, 3], pytest.approx(report.metrics(report.runs[0])[metric]))


def test_names_and_gaps_are_plain_text(awkward, monkeypatch):
    monkeypatch.setitem(style._STYLE, "svg.fonttype", "none")
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own matplotlibrc
        text = unescape(charts(awkward)["accuracy-t"].render("svg")[0].decode())
    assert all(f">{name}</text>" in text for name in HOSTILE)
    assert "broken (1 failed, 1 pending); unstarted (3 pending)" in text


def test_a_large_sweep_reads_few_histories(world, tmp_path, monkeypatch):
    table = {"grid": {"learner.pool_size": list(range(1, 16)), "learner.top_k": [1], "train.lr": [1e-3, 0.01, 0.1]}}
    plan = planned(world, tmp_path, ONLINE, L2P, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run)
    read, original = [], Results.histories
    monkeypatch.setattr(Results, "histories", lambda *given: read.extend(found := original(*given)) or found)
    every = charts(Report(plan))
    assert not read
    for chart in every.values():
        drawn(chart)
    assert len(read) == 8 + 2 + 1  # curves, matrices and the stream
    assert every["accuracy-t"].notes == ["Shows 8 of 45 rows: the first and the best."]


def test_a_limited_gallery_has_each_kind_before_a_second_of_any(pools, monkeypatch):
    monkeypatch.setattr(style.Chart, "render", lambda *_: [b""])
    gallery = Gallery.draw(pools, 3)
    assert ([each.chart.kind for each in gallery.pictures], gallery.left_out) == (
        ["accuracy", "sensitivity", "grid"],
        3,
    )


@pytest.fixture(scope="module")
def search(world, tmp_path_factory):
    """Only the learning rate counts, the two objectives pull it apart, and a high one fails."""

    def score(run):
        power = math.log10(run.train.lr)
        return None if power > -1.5 else {"a_auc": 70 - (power + 2.5) ** 2, "forgetting": 20 + power}

    space = {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}, "train.optimizer": ["adam", "sgd"]}
    settings = {"trials": 24, "sampler": "random", "objective": ["a_auc", "forgetting"], "final_seeds": 2}
    return searched(world, tmp_path_factory.mktemp("search"), score, space=space, **settings)


def test_a_searchs_history_marks_failed_trials(search):
    trials = search.search_state.trials
    for axes, index, best in zip(drawn(charts(search)["search-history"]), (0, 1), (max, min), strict=True):
        _, best_so_far, failed = axes.lines
        assert best_so_far.get_ydata()[-1] == best(trial.values[index] for trial in trials if trial.values)
        assert list(failed.get_xdata()) == [trial.number for trial in trials if trial.state == "failed"]


def test_nothing_drawn_beats_the_front(search):
    rest, front = (line.get_xydata() for line in drawn(charts(search)["search-pareto"])[0].lines)
    assert len(rest) and len(front) > 1
    assert all(any(a >= x and f <= y for a, f in front) for x, y in rest)
    assert not any(x > a and y < f for a, f in front for x, y in rest)


def test_the_key_that_counts_is_the_most_important(search):
    scored = [trial for trial in search.search_state.trials if trial.values]
    for index in (0, 1):
        shares = importances(search.search_state, scored, index)
        assert shares["train.lr"] > shares["train.optimizer"]


def test_a_search_has_a_page_and_its_trials_in_csv(search):
    page, lines = render(search, "html"), render(search, "csv").splitlines()
    assert all(f'alt="{title}' in page for title in ("History", "Score against", "Importances", "Pareto front"))
    assert sum(line.startswith("trials,") for line in lines) == 2 * 24
    assert any(",failed," in line for line in lines[1:])
