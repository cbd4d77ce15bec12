"""One table across scenarios, as a paper prints it."""

import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from clsweep.errors import InputError
from clsweep.report.formats import latex
from clsweep.report.formats.html_table import html_table
from clsweep.report.formats.latex_table import floats
from clsweep.report.formats.terminal import plain_console, print_grid
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.report.text import grids
from clsweep.report.typeset import plain, tagged
from tests.kit import ONLINE, TASK_AWARE
from tests.report.pdf import TWO_COLUMNS, typeset
from tests.report.sweeps import FORMATS, finish, planned, said, written

OURS = r"Ours_v2 $\lambda_{\mathrm{t}}^2$ 5%"
ROWS = {
    "Probe": {"learner.name": "linear_probe"},
    "DAP": {"learner.name": "dap"},
    "L2P": {"learner.name": "l2p"},
    OURS: {"learner.name": "mvp"},
}
COLUMNS = {"Online": ONLINE, "Known tasks": TASK_AWARE}


def finished(world, folder, **keys):
    plan = planned(world, folder, seeds=[1, 2, 3], tables={"main": {"rows": ROWS, "columns": COLUMNS} | keys})
    for run in plan.table_runs:
        finish(plan, run)
    return Report(plan)


@pytest.fixture(scope="module")
def report(world, tmp_path_factory):
    return finished(world, tmp_path_factory.mktemp("paper"), reference="l2p", math=True)


def changed(report, **fields):
    other = report.without([])
    other.tables = [replace(report.tables[0], **fields)]
    return other


def test_every_format_has_one_table_with_a_group_for_each_column(report):
    [grid] = grids(report)
    assert [(name, len(columns)) for name, columns in grid.spans(0)] == [("Online", 2), ("Known tasks", 2)]
    assert re.search(r"Method +A_AUC +A_last +A_avg +A_last", render(report, "table"))
    assert "| Online · A<sub>AUC</sub> | Online · A<sub>last</sub> | Known tasks · A<sub>avg</sub> |" in render(
        report, "md"
    )
    assert 'colspan="2">Known tasks</th>' in html_table(grid)
    fragment = render(report, "latex")
    assert fragment.count(r"\begin{tabular}") == fragment.count(r"\label{tab:main}") == 1
    assert r"\multicolumn{2}{c}{Online} & \multicolumn{2}{c}{Known tasks}" in fragment
    assert r"$A_{\mathrm{AUC}}$" in fragment


def test_each_score_stands_under_its_own_headings(report):
    [grid], [table] = grids(report), report.tables
    lines = [row[1:] for at, row in enumerate(grid.rows) if at not in grid.details]
    for line, runs in zip(lines, table.runs, strict=True):
        for cell, (c, metric) in zip(line, [(0, "a_auc"), (0, "a_last"), (1, "a_avg"), (1, "a_last")], strict=True):
            values = [report.results[run.key]["metrics"][metric] for run in runs[c]]
            assert cell.text == (f"{sum(values) / 3:.2f} ± {stats.tstd(values):.2f}" if values else "–")


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_dash_has_its_footnote(report, format_name):
    assert report.is_complete
    assert said(report, format_name, "Cannot run in this scenario: “DAP” needs a task-aware scenario.")


def test_the_page_opens_with_no_note_on_the_file_and_tells_of_a_dash_once(world, tmp_path):
    report = finished(world, tmp_path, set={"train.momentum": 0.5})
    header, body = written(report, "html").split("</header>")
    assert ["train.momentum has no effect" in each for each in (header, body)] == [False, True]
    assert (header + body).count("needs a task-aware scenario") == 1


def test_programs_see_a_dash_as_a_cell_with_no_seeds(report):
    lines = [line for line in csv.DictReader(io.StringIO(render(report, "csv"))) if line["row"] == "DAP"]
    assert [(line["metric"], line["n"]) for line in lines] == [
        ("a_auc", "0"),
        ("a_last", "0"),
        ("a_avg", "3"),
        ("a_last", "3"),
    ]
    cells = json.loads(render(report, "json"))["tables"][0]["cells"]
    assert [cell["needs"] for cell in cells if not cell["runs"]] == ["a task-aware scenario", "an online scenario"]


def test_rows_are_compared_with_the_reference_and_a_dash_is_no_comparison(report):
    [table] = report.tables
    probe, l2p = ([report.metrics(run)["a_auc"] for run in table.runs[r][0]] for r in (0, 2))
    expected = stats.ttest_rel(probe, l2p).confidence_interval(1 - 0.05 / 2)
    assert table.scores[0][0]["a_auc"].difference.interval == pytest.approx(tuple(expected))
    assert table.scores[2][0]["a_auc"].difference is None
    assert "from L2P, with a 95% interval, Bonferroni-corrected for 2 comparisons" in grids(report)[0].caption


def test_a_column_in_which_the_reference_cannot_run_says_why_it_has_no_differences(world, tmp_path):
    report = finished(world, tmp_path, reference="DAP")
    assert [any(score.difference for score in cell.values()) for cell in report.tables[0].scores[0]] == [False, True]
    assert "Online: There is no Δ, since “DAP” cannot run." in grids(report)[0].footnotes


def test_differences_can_be_hidden_from_all_but_programs(report):
    hidden = changed(report, delta=False)
    for format_name in ("table", "md", "latex"):
        assert said(report, format_name, "Δ") and not said(hidden, format_name, "Δ")
    assert render(hidden, "csv") == render(report, "csv")


def test_help_at_test_time_marks_only_the_cells_that_have_it(world, tmp_path):
    rows = {"Voting": {"learner.name": "l2p", "learner.vote_at_test": True}}
    [grid] = grids(finished(world, tmp_path, rows=rows))
    assert [cell.text.endswith("†") for cell in grid.rows[0]] == [False, False, False, True, True]
    assert grid.footnotes[-1].startswith("† “Voting · Known tasks” votes")


def test_a_name_holds_mathematics_only_where_the_file_asks(report, world, tmp_path):
    assert render(report, "latex").count(r"Ours\_v2 $\lambda_{\mathrm{t}}^2$ 5\%") == 2  # its row, and a footnote
    assert "Ours_v2 λ_t^2 5%" in render(report, "table")
    assert "Ours_v2 λ<sub>t</sub><sup>2</sup> 5%" in render(report, "md")
    assert "Ours_v2 λ<sub>t</sub><sup>2</sup> 5%" in html_table(grids(report)[0])
    as_text = Report(planned(world, tmp_path, tables={"main": {"rows": ROWS, "columns": COLUMNS}}))
    assert all(said(as_text, format_name, OURS) for format_name in FORMATS)
    assert "<sup>" not in written(as_text, "html")


@given(st.text(r"a1 _^{}\<>&", max_size=12))
def test_no_formula_becomes_markup_or_an_error(body):
    formula = f"${body}$"
    assert plain(formula, []) == formula
    markup = tagged(formula, [formula], lambda text: text.replace("<", "").replace(">", ""))
    assert not set("<>") & set(re.sub("</?su[bp]>", "", markup))


def test_a_paper_prints_nothing_that_is_meant_for_its_author(world, tmp_path):
    plan = planned(world, tmp_path, ONLINE, seeds=[1], tables={"some_key": {"grid": {"learner.gamma": [1, 2]}}})
    for run in plan.table_runs:
        finish(plan, run)
    fragment = render(Report(plan), "latex")
    printed = re.sub(r"(?m)^%.*|\\label.*", "", fragment)
    assert all(words in fragment and words not in printed for words in ("run again", "This run has", "some_key"))
    assert r"$\gamma$ = 2" in printed


def test_labels_are_the_files_or_differ(world, tmp_path):
    tables = {"a b": {}, "a%b": {}, "λ": {}, "c": {"label": "tab:mine"}}
    fragment = render(Report(planned(world, tmp_path, ONLINE, tables=tables)), "latex")
    assert re.findall(r"\\label\{(.*)\}", fragment) == ["tab:a-b", "tab:a-b:2", "tab:results", "tab:mine"]


def test_one_table_can_be_shown_alone(world, tmp_path):
    tables = {"Main": {}, "main2": {"grid": {"train.lr": [0.1, 0.2]}}, "tuned": {"tune": {"trials": 2}}}
    report = Report(planned(world, tmp_path, ONLINE, seeds=[1], tables=tables))
    for name, runs in (("main", 1), ("main2", 2), ("tuned", 0)):
        alone = report.only(name)
        assert ([table.name.lower() for table in alone.tables], len(alone.runs)) == ([name], runs)
        assert all(written(alone, format_name) for format_name in FORMATS)
    assert len(report.tables) == 3
    with pytest.raises(InputError, match="Did you mean 'tuned'"):
        report.only("tune")


def test_a_tuned_table_keeps_its_dashes(world, tmp_path):
    table = {"rows": ROWS, "columns": COLUMNS, "tune": {"trials": 2}}
    report = Report(planned(world, tmp_path, tables={"t": table}))
    assert [search.objectives for search in report.experiment.searches[:3]] == [["a_auc"], ["a_avg"], ["a_avg"]]
    assert all(said(report, format_name, "“DAP” needs a task-aware scenario") for format_name in FORMATS)
    assert "not tuned yet" in latex.as_latex_appendix(report)


def numbered(groups, each, rows, label="row"):
    """A grid in which every score is different."""
    scores = iter(range(1000, 10_000))
    lines = [
        [TextCell(f"{label} {r}"), *(TextCell(f"{next(scores) / 100:.2f} ± 1.00") for _ in range(groups * each))]
        for r in range(rows)
    ]
    headings = ["", *(f"group {at // each}" for at in range(groups * each))]
    return TextTable("Title", [""] + ["metric"] * groups * each, lines, "Caption.", ["A note."], [headings])


@given(st.integers(1, 6), st.integers(1, 5), st.integers(40, 120))
def test_a_terminal_of_any_width_gets_each_score_once_and_whole(groups, each, width):
    grid, text = numbered(groups, each, 2), io.StringIO()
    print_grid(grid, plain_console(file=text, width=width))
    assert max(map(len, text.getvalue().splitlines())) <= width
    assert all(text.getvalue().count(cell.text) == 1 for row in grid.rows for cell in row[1:])


def test_tables_of_any_shape_fit_a_two_column_paper(report, tmp_path):
    shapes = [(1, 2, 3), (2, 2, 3), (3, 2, 70), (5, 2, 4), (8, 3, 12), (30, 2, 3), (1, 20, 2), (2, 2, 30, "long " * 20)]
    wanted = [numbered(*shape) for shape in shapes]
    drawn = [list(floats(grid)) for grid in wanted]
    assert [r"\begin{table*}" in own[0] for own in drawn[:3]] == [False, False, True]
    fragments = [render(report, "latex"), latex.as_latex_appendix(report), *("\n".join(own) for own in drawn)]
    text = typeset("\n\\clearpage\n".join(fragments), tmp_path, TWO_COLUMNS)
    assert text.count("±1.00") == sum(groups * each * rows for groups, each, rows, *_ in shapes)
    assert "AAUC" in text
