import math
import re
import shutil
import subprocess
from html import unescape
from itertools import combinations, pairwise

import matplotlib
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

from clsweep.planning.plan import Plan
from clsweep.report.figures.axes import place_values
from clsweep.report.figures.canvas import STYLE, Canvas
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.gallery import Gallery, charts
from clsweep.report.figures.search import importances
from clsweep.report.figures.streams import planned_stream_chart
from clsweep.report.model import Report
from clsweep.report.output import render, write_figures
from clsweep.report.text import search_grids, supporting_grids
from clsweep.store.files import Store
from clsweep.store.results import Results, history_path, model_path
from tests.kit import ONLINE, TASK_AWARE
from tests.report.sweeps import HOSTILE, fail, finish, planned, searched, trained

L2P = {"learner.name": "l2p", "learner.top_k": 1}


def drawn(chart):
    return chart.figure().axes


def curves(axes):
    return [line.get_xydata().tolist() for line in axes.lines if len(line.get_xdata())]


def texts(chart):
    """Those that are drawn, as they are given to matplotlib."""
    return [text.get_text() for text in chart.figure().findobj(Text) if text.get_text()]


def pixels(axes):
    return axes.images[0].get_array().filled(np.nan)


def histories(report, runs):
    return report.store.histories(report.results[run.key] for run in runs)


@pytest.fixture(scope="module")
def mvp(world, tmp_path_factory):
    rows = {"Baseline": {"learner.mask": False}, "MVP": {}}
    keys = {"learner.name": "mvp", "train.updates": 1, "train.augment": "none"}
    folder = tmp_path_factory.mktemp("mvp")
    return trained(planned(world, folder, ONLINE, keys, seeds=[1, 2], tables={"t": {"rows": rows}}))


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
    def quickly(chart, *suffixes, **_):
        notes.extend(chart.notes)
        return [bytes(len(drawn(chart)))] * len(suffixes)

    notes = []
    monkeypatch.setattr(Chart, "render", quickly)
    store = Store(shutil.copytree(mvp.plan.store.local_path(), tmp_path / "store"))
    for run in mvp.runs[lost]:
        store.write_bytes(path_of(mvp.results[run.key]), b"cut")
    report = Report(Plan(mvp.experiment, store))
    on_the_page = render(report, "html").count("data:image/png")
    assert (
        on_the_page == write_figures(report, tmp_path / "figures") == len(charts(mvp)) - (path_of is history_path)
    )  # one row has no run left
    assert any("MVP (1 pending)" in note for note in notes)
    assert report.is_complete


def test_figures_appear_only_where_they_apply(world, tmp_path, mvp, pools):
    assert list(charts(Report(planned(world, tmp_path, ONLINE)))) == []
    assert list(charts(mvp)) == [
        "accuracy-t",
        "task-matrix-t",
        "classes-t",
        "confusion-t-baseline",
        "confusion-t-mvp",
        "stream",
        "mvp",
    ]
    swept = {"sensitivity-t-pool_size", "sensitivity-t-top_k", "grid-t-pool_size-top_k"}
    assert set(charts(pools)) == {"accuracy-t", "task-matrix-t", "classes-t", "stream", *swept}


def test_the_anytime_curve_averages_to_a_auc(mvp):
    (axes,) = drawn(charts(mvp)["accuracy-t"])
    means = [row[0]["a_auc"].summary.mean for row in mvp.tables[0].scores]
    assert [line.get_ydata().mean() for line in axes.lines] == pytest.approx(means)


@pytest.mark.parametrize("every", [20, 24, 1000])
def test_an_online_curve_is_over_samples_and_ends_at_the_tables_score(world, tmp_path, every):
    keys = {"learner.name": "linear_probe", "train.eval_every": every, "train.updates": 1, "train.linear_probe": True}
    report = trained(planned(world, tmp_path, ONLINE, keys, seeds=[1]))
    for name, metric in (("accuracy-sweep", "a_last"), ("probe-sweep", "probe_last")):
        (axes,) = drawn(charts(report)[name])
        assert axes.get_xlabel() == "Samples seen"
        assert curves(axes)[0][-1] == [96, report.metrics(report.runs[0])[metric]]


def test_a_curve_has_all_the_seeds_of_its_table(world, tmp_path):
    plan = planned(world, tmp_path, ONLINE, L2P, seeds=list(range(1, 24)))
    for run in plan.table_runs:
        finish(plan, run)
    report = Report(plan)
    last = curves(drawn(charts(report)["accuracy-sweep"])[0])[0][-1][1]
    assert last == pytest.approx(report.tables[0].scores[0][0]["a_last"].summary.mean)


def test_each_column_has_its_own_axis_and_only_the_rows_that_can_run(world, tmp_path):
    rows = {"L2P": L2P, "DAP": {"learner.name": "dap"}}
    plan = planned(world, tmp_path, seeds=[1], tables={"t": {"rows": rows, "columns": {"a": ONLINE, "b": TASK_AWARE}}})
    for run in plan.table_runs:
        finish(plan, run)
    panels = drawn(charts(Report(plan))["accuracy-t"])
    assert [(axes.get_xlabel(), len(axes.lines)) for axes in panels] == [("Samples seen", 1), ("Tasks learned", 2)]


@pytest.mark.parametrize(
    "rows", [["pool_size=20, top_k=1", "pool_size=5, top_k=2"], ["Pool size = 20, top-k = 1", "POOL_SIZE=5,top_k=2"]]
)
def test_the_user_chooses_the_rows_and_their_order(pools, rows):
    every = charts(pools, rows)
    legend = [text.get_text() for text in every["accuracy-t"].figure().legends[0].texts]
    assert legend == ["pool size = 20, top-k = 1", "pool size = 5, top-k = 2"]
    assert [axes.get_title().replace("\n", " ") for axes in drawn(every["task-matrix-t"])] == legend
    assert sorted(curves(drawn(every["sensitivity-t-pool_size"])[0])) == [[[5, 25]], [[20, 30]]]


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


def test_figures_mark_help_at_test_time_and_never_colour_it_best(world, tmp_path):
    table = {"grid": {"learner.vote_at_test": [False, True], "train.lr": [0.1, 0.2]}, "metrics": ["a_last"]}
    plan = planned(world, tmp_path, TASK_AWARE, L2P, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run, a_last=90.0 if run.learner.vote_at_test else 50.0)
    every = {name: chart for name, chart in charts(Report(plan)).items() if chart.subject}
    np.testing.assert_array_equal(pixels(drawn(every["grid-t-vote_at_test-lr"])[0]), [[50, np.nan], [50, np.nan]])
    assert all("†" not in axes.get_title() for axes in drawn(every["task-matrix-t"]))
    for name in ("accuracy-t", "sensitivity-t-lr", "grid-t-vote_at_test-lr"):
        image = " ".join(texts(every[name]))
        assert (image.count("†"), every[name].caption.count("†")) == (2, 1)
        assert ["This run has" in each for each in (image, every[name].caption_file)] == [False, True]
        assert "marked best" not in every[name].caption_file


def test_a_figures_name_spells_out_greek_and_has_no_accents(world, tmp_path):
    plan = planned(world, tmp_path, ONLINE, L2P, seeds=[1], tables={"Café Δλ=0.5 한": {}})
    finish(plan, *plan.table_runs)
    assert "accuracy-cafe-delta-lambda-0-5-한" in charts(Report(plan))


def test_a_figure_has_the_same_bytes_whenever_it_is_drawn(monkeypatch):
    chart, files = Chart("line", "", "", lambda canvas: canvas.panels(1, 1)[0].plot([1, 2], "o")), []
    for time in ("0", "1000000000"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", time)
        files.append(chart.render("pdf", "png", "svg"))
    assert files[0] == files[1]


@pytest.mark.parametrize(
    ("reference", "chosen", "pair"),
    [("A", [], ["a", "ours"]), ("Ours", [], ["best", "ours"]), ("A", ["Best", "A"], ["a", "best"])],
)
def test_a_pair_of_panels_has_the_users_own_method_though_it_loses(world, tmp_path, reference, chosen, pair):
    (tmp_path / "mine.py").write_text("from clsweep.learners import LinearProbe\nclass Mine(LinearProbe): pass")
    rows = {"A": {"learner.name": "linear_probe"}, "Best": L2P, "Ours": {"learner.name": "mine.py:Mine"}}
    plan = planned(world, tmp_path, ONLINE, seeds=[1], tables={"t": {"rows": rows, "reference": reference}})
    for run in plan.table_runs:
        finish(plan, run, a_auc={"linear_probe": 50.0, "l2p": 90.0}.get(run.learner.name, 10.0))
    assert sorted(axes.get_title().lower() for axes in drawn(charts(Report(plan), chosen)["task-matrix-t"])) == pair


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
    one, two, hollow = curves(axes)
    assert one == [[5, 15], [10, 20], [20, 30]]
    assert (two, hollow) == ([[5, 25], [10, 30], [20, 39]], [[20, 39]])
    assert chart.notes == ["Incomplete: pool size = 20, top-k = 2 (1 failed)."]


NUMBERS = st.sampled_from([-1, 0, 1e-7, 1e-4, 0.001, 0.1, 0.123456, 0.25, 0.5, 1, 2, 10, 30, 1e5, 1e8])


@given(st.lists(NUMBERS | st.sampled_from(["auto", "dynamic", "last 2", "last 10"]), min_size=1, max_size=14))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_numbers_rise_along_an_axis_and_words_follow_them(values):
    canvas = Canvas(3.25, ())
    (axes,) = canvas.panels(1, 2)
    places = place_values(canvas, axes, "learner.lambda", values)
    words = [word for word in ("auto", "dynamic", "last 2", "last 10") if word in values]
    along = [places[value] for value in (*sorted(set(values) - set(words)), *words)]
    low, high = axes.get_xlim()
    assert all(left < right for left, right in pairwise([low, *along, high]))


def test_swept_values_are_sorted_on_every_axis_and_in_the_legend(world, tmp_path):
    table = {
        "grid": {"learner.lambda": [100, "auto", 1, 10], "learner.projection_size": [30, 0]},
        "metrics": ["a_last"],
    }
    plan = planned(world, tmp_path, TASK_AWARE, {"learner.name": "ranpac"}, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run, a_last=[1, 10, 100, "auto"].index(run.learner.lambda_) + run.learner.projection_size + 0.25)
    every = charts(Report(plan))
    (lines,), (grid,) = drawn(every["sensitivity-t-lambda"]), drawn(every["grid-t-lambda-projection_size"])
    for axes in (lines, grid):
        assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "10", "100", "auto"]
    assert [[y for _, y in line] for line in curves(lines)] == [
        [0.25, 1.25, 2.25],
        [3.25],
        [30.25, 31.25, 32.25],
        [33.25],
    ]
    assert [text.get_text() for text in grid.texts] == [f"{size + at}.25" for size in (0, 30) for at in range(4)]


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


@pytest.fixture(scope="module")
def dap(world, tmp_path_factory):
    keys = {"learner.name": "dap", "train.linear_probe": True, "train.epochs": 2}
    return trained(planned(world, tmp_path_factory.mktemp("dap"), TASK_AWARE, keys, seeds=[1]))


def test_the_loss_has_a_curve_within_each_task(dap):
    (history,), (axes,) = histories(dap, dap.runs), drawn(charts(dap)["loss-sweep"])
    points = [(round(x) - 1, y) for x, y in curves(axes)[0] if not math.isnan(y)]
    assert points == [(point.task, point.loss) for _, point in history.loss_curve()]
    assert len(points) > 2 * len(history.task_ends)


def test_classes_and_confusions_add_up_to_the_tables_score(mvp):
    every, names = charts(mvp), mvp.plan.manifest(mvp.runs[0].dataset).class_names
    (headings, *lines), (by_class,) = every["classes-t"].numbers(), drawn(every["classes-t"])
    assert (headings, [line[0] for line in lines]) == (["class", "Baseline", "MVP"], list(names))
    np.testing.assert_allclose(pixels(by_class), [line[1:] for line in lines])
    scores = [row[0]["a_last"].summary.mean for row in mvp.tables[0].scores]
    assert pixels(by_class).mean(axis=0) == pytest.approx(scores)
    confusion = np.nan_to_num(pixels(drawn(every["confusion-t-mvp"])[0]))
    np.testing.assert_allclose(confusion.diagonal(), pixels(by_class)[:, 1])
    np.testing.assert_allclose(confusion.sum(axis=1), 100)


def test_only_an_imbalanced_stream_has_head_and_tail_classes(dap, mvp):
    (history,), (axes,) = histories(dap, dap.runs), drawn(charts(dap)["head-tail-sweep"])
    sizes, last = np.sum(history.stream, axis=0), history.evaluations[-1]
    assert sorted(sizes) == [6, 6, 9, 9, 16, 16]
    expected = [history.accuracy(last, np.flatnonzero(among)) for among in (sizes == 16, sizes < 16)]
    assert [bar.get_width() for bar in axes.patches] == expected
    assert [text.get_text() for text in axes.texts] == [f"{each:.2f}" for each in expected]
    [grid] = supporting_grids(dap, dap.tables[0])
    assert [cell.text for cell in grid.rows[0][1:]] == [f"{each:.2f}" for each in expected]
    assert not any(chart.kind == "head-tail" for chart in charts(mvp).values())
    assert not list(supporting_grids(mvp, mvp.tables[0]))


def test_task_aware_runs_show_task_ends_and_the_probe(dap):
    for name, metric in (("accuracy-sweep", "a_avg"), ("probe-sweep", "probe_avg")):
        x, y = drawn(charts(dap)[name])[0].lines[0].get_data()
        assert (x.tolist(), y.mean()) == ([1, 2, 3], pytest.approx(dap.metrics(dap.runs[0])[metric]))


def test_names_and_gaps_are_plain_text(awkward, monkeypatch):
    monkeypatch.setitem(STYLE, "svg.fonttype", "none")
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own matplotlibrc
        text = unescape(charts(awkward)["accuracy-t"].render("svg")[0].decode())
    assert all(f">{name}</text>" in text for name in HOSTILE)
    assert "broken (1 failed, 1 pending); unstarted (3 pending)" in charts(awkward)["accuracy-t"].caption
    assert "pending" not in text


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (r"MVP-$\gamma_0$ at $5", r"MVP-$\gamma_0$ at \$5"),
        (r"MVP-$\mine$", r"MVP-\$\mine\$"),  # a macro of the paper's
        (r"$x$ and $\gamma_0$", r"\$x\$ and $\gamma_0$"),
        ("a long name with " * 4 + r"$\gamma_0$", None),
    ],
)
def test_only_a_tables_formulas_are_mathematics(name, shown):
    text = Canvas(3.25, [r"$\gamma_0$", r"$\mine$"]).text(name, 2)
    assert text == shown if shown else text.split() == name.split() and "\n" in text


@pytest.mark.parametrize("lines", [1, 2])
def test_a_name_that_is_too_long_keeps_both_its_ends(lines):
    text = Canvas(3.25, ()).text("Ours with " + "a very long name, " * 9 + "k=2 †", 1.15, lines=lines)
    assert text.startswith("Ours") and text.endswith("k=2 †") and text.count("\n") < lines


def test_a_large_sweep_reads_few_histories(world, tmp_path, monkeypatch):
    table = {"grid": {"learner.pool_size": list(range(1, 16)), "learner.top_k": [1], "train.lr": [1e-3, 0.01, 0.1]}}
    plan = planned(world, tmp_path, ONLINE, L2P, seeds=[1], tables={"t": table})
    for run in plan.table_runs:
        finish(plan, run)
    read, original = [], Results.histories
    monkeypatch.setattr(Results, "histories", lambda *given: read.extend(found := original(*given)) or found)
    every = charts(Report(plan))
    for chart in every.values():
        drawn(chart)
    assert len(read) == 8 + 1  # the drawn rows, once for all figures, and the stream
    assert every["accuracy-t"].notes == ["Shows 8 of 45 rows: the reference and the best."]


def test_a_limited_gallery_has_each_kind_before_a_second_of_any(pools, monkeypatch):
    monkeypatch.setattr(Chart, "render", lambda *_: [b""])
    gallery = Gallery.draw(pools, 3)
    assert ([each.chart.kind for each in gallery.pictures], gallery.left_out) == (
        ["accuracy", "sensitivity", "grid"],
        4,
    )


@pytest.fixture(scope="module")
def search(world, tmp_path_factory):
    """Only the learning rate counts, the two objectives pull it apart, and a high one fails."""

    def score(run):
        power = math.log10(run.train.lr)
        return None if power > -1.5 else {"a_auc": 70 - (power + 2.5) ** 2, "forgetting": 20 + power}

    space = {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}, "train.optimizer": ["adam", "sgd"]}
    keys = {"trials": 24, "sampler": "random", "objective": ["a_auc", "forgetting"], "final_seeds": 2}
    return searched(world, tmp_path_factory.mktemp("search"), score, space=space, **keys)


def test_a_searchs_history_marks_failed_trials(search):
    trials = search.search_state.trials
    for axes, index, best in zip(drawn(charts(search)["search-history"]), (0, 1), (max, min), strict=True):
        _, best_so_far, failed = axes.lines
        assert best_so_far.get_ydata()[-1] == best(trial.values[index] for trial in trials if trial.values)
        assert list(failed.get_xdata()) == [trial.number for trial in trials if trial.state == "failed"]


def test_a_searchs_figures_show_the_scores_of_its_table(world, tmp_path):
    def score(run):
        return {"a_auc": 100 * run.train.lr + run.seed}

    report = searched(world, tmp_path, score, space={"train.lr": {"low": 0.01, "high": 0.5}}, trials=6, halving=2)
    [grid] = search_grids(report)
    assert {"complete", "pruned"} == {trial.state for trial in report.search_states[0].trials}
    for name in ("search-history", "search-keys"):
        dots = [
            y for line in drawn(charts(report)[name])[0].lines if line.get_marker() == "o" for y in line.get_ydata()
        ]
        assert sorted(f"{y:.2f}" for y in dots) == sorted(row[2].text for row in grid.rows)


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
    assert all(f'alt="{title}' in page for title in ("History", "Score against", "Importance", "Pareto front"))
    assert all(f">trial {number}<" in page for number in range(1, 24))
    assert sum(line.startswith("trials,") for line in lines) == 2 * 24
    assert any(",failed," in line for line in lines[1:])


@pytest.mark.slow
def test_every_kind_of_figure_fits_a_column_in_readable_type_and_plain_words(mvp, dap, pools, search):
    kinds = {chart.kind: chart for report in (search, dap, pools, mvp) for chart in charts(report).values()}
    for kind, chart in kinds.items():
        with matplotlib.rc_context(STYLE):
            figure, boxes = chart.figure(), []
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine("none")
            for text in figure.findobj(Text):
                text.draw = lambda _, text=text, seen=boxes: (
                    text.get_visible() and text.get_text() and seen.append(text)
                )
            figure.draw_without_rendering()
            boxes = {text: text.get_window_extent().padded(-2) for text in boxes}
        assert figure.get_figwidth() == 3.25 and figure.get_figheight() < 8, kind
        assert min(text.get_fontsize() for text in boxes) >= 7, kind
        assert [text for text, box in boxes.items() if figure.bbox.count_contains(box.corners()) < 4] == [], kind
        upright = [text for text in boxes if text.get_rotation() % 90 == 0 and kind != "search-pareto"]
        assert [pair for pair in combinations(upright, 2) if boxes[pair[0]].overlaps(boxes[pair[1]])] == [], kind
        words = re.sub(r"\$.*?\$", "", " ".join([chart.caption, *(text.get_text() for text in boxes)]))
        assert not re.search(r"_|\b(learner|train)\.\w|\b(rung|pruned|lr|sweep|folder|ticl|dap|l2p)\b", words), kind


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_figures_compile_in_a_two_column_paper_from_any_folder(awkward, tmp_path, monkeypatch):
    monkeypatch.setattr("clsweep.report.figures.files.charts", lambda *of: {"accuracy-λ_1": charts(*of)["accuracy-t"]})
    write_figures(awkward, tmp_path / "out" / "narrow")
    write_figures(awkward, tmp_path / "wide", HOSTILE[:2], 6.5)
    pasted = (tmp_path / "wide" / "accuracy-λ_1.tex").read_text().replace("fig:", "wide:")
    body = rf"\input{{out/narrow/accuracy-λ_1}} See Figure~\ref{{fig:accuracy-λ_1}}. {chr(10)}{pasted}"
    paper = rf"\documentclass[twocolumn]{{article}}\usepackage{{graphicx}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout
    assert r"\begin{figure*}" in pasted
