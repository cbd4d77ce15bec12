import io
import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from clsweep.report.formats import latex, markdown
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.report.phrases import one_line
from tests.kit import ONLINE
from tests.report.pdf import typeset
from tests.report.sweeps import HOSTILE, planned

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def inline_texts(document):
    """The plain texts of a Markdown document, and the kinds of markup around them."""
    inlines = [token.children for token in MARKDOWN.parse(document) if token.type == "inline"]
    kinds = {child.type for children in inlines for child in children}
    return ["".join(child.content for child in children) for children in inlines], kinds - {"text"}


@pytest.mark.parametrize("format_name", ["table", "md", "latex"])
def test_failed_and_pending_runs_show(awkward, format_name):
    lines = render(awkward, format_name).splitlines()
    assert any("broken" in line and "99.00 (n = 1; 1 failed, 1 pending)" in line for line in lines)
    assert any("unstarted" in line and "3 pending" in line for line in lines)


def test_names_stay_plain_in_the_terminal_and_in_json(awkward):
    text, record = render(awkward, "table"), json.loads(render(awkward, "json"))
    assert all(name in text for name in HOSTILE)
    assert [cell["row"] for cell in record["tables"][0]["cells"]][: len(HOSTILE)] == HOSTILE


def test_markdown_holds_names_as_text_and_the_best_in_bold(awkward):
    document = render(awkward, "md")
    texts, markup = inline_texts(document)
    assert set(HOSTILE) <= set(texts)
    assert markup == {"strong_open", "strong_close", "html_inline"}
    assert set(re.findall("<[^>]*>", document)) == {"<sub>", "</sub>"}
    assert "| **55.33 ± 6.51** |" in document
    assert "$" not in document.replace("\\$", "")  # GitHub would read mathematics


@given(st.text("ab1 \n\\`*_[]()<>|&#!~;:$", min_size=1).filter(str.strip))
def test_any_name_survives_a_markdown_table(name):
    assert inline_texts(f"| {markdown.escape(name)} |\n| - |\n") == ([one_line(name)], set())


def test_csv_is_tidy_and_holds_no_formula(awkward):
    frame = pd.read_csv(io.StringIO(render(awkward, "csv"))).set_index("row")
    assert list(frame.index[: len(HOSTILE)]) == [f"'{name}" if name == "=1+1" else name for name in HOSTILE]
    assert frame.loc["broken", ["mean", "n", "failed", "pending"]].tolist() == [99, 1, 1, 1]
    assert frame.loc["unstarted", ["n", "pending"]].tolist() == [0, 3]
    assert frame["difference_low"].dtype == frame["mean"].dtype == float
    assert frame["difference_low"].min() < 0
    assert list(frame.index[frame["best"]]) == [HOSTILE[-1]]


def test_csv_gives_each_swept_key_a_column(world, tmp_path):
    table = {"grid": {"learner.gamma": [0.5, 2]}, "columns": {"train.buffer": [0, 10]}, "metrics": ["a_last"]}
    report = Report(planned(world, tmp_path, ONLINE, tables={"t": table}))
    frame = pd.read_csv(io.StringIO(render(report, "csv")))
    assert frame[["learner.gamma", "train.buffer"]].to_numpy().tolist() == [[0.5, 0], [0.5, 10], [2, 0], [2, 10]]


def test_latex_compiles_with_names_as_text_and_the_best_in_bold(awkward, tmp_path):
    fragment = render(awkward, "latex")
    assert fragment.count(r"\textbf") == 1
    assert r"\textbf{55.33}{\scriptsize$\,\pm\,$6.51}" in fragment
    text = typeset(fragment, tmp_path)
    for expected in (HOSTILE[0], "5%&c#1", "x|y$\\frac${z}", "=1+1", "[a](b)*c*", "αγλρ", "±·×", "(U+4E2D)"):
        assert expected in text


def test_any_character_compiles(tmp_path):
    characters = "".join(map(chr, [*range(0x250), *range(0x391, 0x3CA), *range(0x2010, 0x2030), 0x2212, 0x1F600]))
    assert "ABC" in typeset("\n\n".join(map(latex.escape, characters)), tmp_path)


def test_a_long_and_wide_table_loses_nothing_off_the_page(world, tmp_path):
    metrics = ["a_auc", "a_last", "a_avg", "forgetting"]
    rows = {
        f"a row with a name that is quite long indeed, as a user may well write {number}": {} for number in range(60)
    }
    report = Report(planned(world, tmp_path, ONLINE, seeds=[1], tables={"t": {"rows": rows, "metrics": metrics}}))
    fragment = render(report, "latex")
    assert fragment.count(r"\begin{table*}") > 1
    assert typeset(fragment, tmp_path).count("1pending") == 60 * 4
