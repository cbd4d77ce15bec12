"""The one reader of tables, on files as pandas, R, NumPy and Excel save them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.data.io.tables import TableReader, decode, is_index, whole_number
from clsweep.errors import InputError

COLUMNS = {"path": ["a b.png", "c.png"], "label": ["crème brûlée", "3"]}
FRAME = pd.DataFrame(COLUMNS)


def read(content, name="list.csv", encoding=None, notes=None):
    content = content if isinstance(content, bytes) else content.encode()
    headings = {"path", "label", "class", "classname", "name"}
    reader = TableReader(name, headings, lambda cell: cell.endswith(".png"))
    return reader.read(decode(content, name, encoding), [] if notes is None else notes)


def rows_of(table):
    return list(zip(*table.columns.values(), strict=True))


def saved_again(text):
    return pd.read_csv(io.StringIO(text)).to_csv()


def from_numpy(**options):
    np.savetxt(text := io.StringIO(), FRAME.to_numpy(), fmt='"%s"', **options)
    return text.getvalue()


SAVED = {
    "pandas.csv": FRAME.to_csv(),
    "pandas twice.csv": saved_again(FRAME.to_csv()),
    "pandas thrice.csv": saved_again(saved_again(FRAME.to_csv())),
    "pandas.txt": FRAME.to_csv(sep=" ", index=False),
    "write.csv": '"","path","label"\n"1","a b.png","crème brûlée"\n"2","c.png","3"\n',
    "write.table": '"path" "label"\n"1" "a b.png" "crème brûlée"\n"2" "c.png" "3"\n',
    "numpy.csv": from_numpy(delimiter=",", header="path,label"),
    "numpy.txt": from_numpy(header="path label"),
    "excel.csv": "sep=;\r\nMy images;;\r\n;;\r\npath;label;\r\na b.png; crème brûlée ;\r\n;;\r\nc.png;3;\r\n",
    "joined.csv": "# two lists\npath|label\na b.png|crème brûlée\npath|label\nc.png|3",
    **{f"{each}.json": FRAME.to_json(orient=each) for each in ("records", "columns", "split", "index")},
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "columns.yaml": "path:\n- a b.png\n- c.png\nlabel:\n- crème brûlée\n- 3\n",
    "records.YML": "- {path: a b.png, label: crème brûlée}\n- {path: c.png, label: 3}\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_columns_in_every_usual_encoding(name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"):
        table = read(f"{SAVED[name]}\n".encode(encoding), name)
        assert {name: cells for name, cells in table.columns.items() if not is_index(name)} == COLUMNS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_its_byte_order_mark(encoding):
    assert read("\ufeffpath\né.png".encode(encoding), "a.csv").columns == {"path": ["é.png"]}
    with pytest.raises(InputError, match="byte-order mark"):
        read("path\né.png".encode(encoding), "a.csv")


WORDS = st.text("abé9 ,;|'\"#_-×", min_size=1, max_size=6).map(lambda text: " ".join(f"x{text}z".split()))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(WORDS.map("{}.png".format), WORDS), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([None, ("path", "label"), ("File", "Class Name"), ("foto", "Art")]),
    order=st.sampled_from([1, -1]),
)
def test_any_dialect_gives_the_same_rows(rows, separator, quoting, ending, header, order):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows(row[::order] for row in [*filter(None, [header]), *rows])
    try:
        table = read(text.getvalue())
    except InputError as error:
        assert "could be separated by" in str(error) and not header and quoting == csv.QUOTE_MINIMAL
    else:
        assert [row[::order] for row in rows_of(table)] == rows


@settings(max_examples=100, derandomize=True, database=None)
@given(st.text("aé9 ,;|\n°×’–猫"))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert decode(text.encode(), "x") == text


def test_another_encoding_can_be_named():
    assert rows_of(read("a.png,кот".encode("cp1251"), encoding="cp1251")) == [("a.png", "кот")]


@pytest.mark.parametrize("header", ["", "class name\n"])
def test_spaces_and_stray_commas_divide_no_names(header):
    table = read(f"{header}sea lion\nsnow owl\ntench, Tinca")
    assert rows_of(table) == [("sea lion",), ("snow owl",), ("tench, Tinca",)]


def test_only_a_bare_na_among_quoted_names_is_a_gap():
    assert read('"path","label"\n"a.png",NA\n"b.png","NA"').columns["label"] == ["", "NA"]
    assert read("path,label\na.png,NA").columns["label"] == ["NA"]


def test_rows_know_their_lines():
    table = read('Title\n\npath,label\na.png,"two\nlines"\n\n  \nb.png,x', notes=(notes := []))
    assert list(map(str, table.places)) == ["line 4 of list.csv", "line 8 of list.csv"]
    assert notes == ["Left out: 'Title', above the rows of list.csv."]


def test_whole_numbers():
    assert set(map(whole_number, ["3", "03", "+3", "3.0", "3,00", "3.000000000000000000e+00", "0.3E+01"])) == {3}
    assert set(map(whole_number, ["", "3.5", "3,000", "3e1", "three", "nan"])) == {None}


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "x.csv", "is empty"),
        ("path,label", "x.csv", "no rows"),
        ("path,label\na.png,1\nb.png,2,3", "x.csv", "line 3 of x.csv, '3' stands under no heading"),
        ('path,label\na.png,"x\nb.png,y', "x.csv", "line 2 of x.csv, a quote is opened"),
        ('path,label\na.png,"x\nb.png,y"', "x.csv", "line 2 of x.csv, a quote is opened"),
        ("path\n1,200\n2,300", "x.csv", "'200' stands under no heading"),
        ("path,label,label\na.png,1,2", "x.csv", "two columns called 'label'"),
        ("a.png;x,b.png", "x.csv", "could be separated by"),
        (b"PK\x03\x04\x14\0\0\0", "x.xlsx", "workbook"),
        ('[{"path": "a.png"', "x.json", "neither JSON nor YAML.* line 1"),
        ("path: [a.png, b.png]\nlabel: [1]", "x.yaml", "same length"),
        ("a.png,crème\n".encode("mac_roman"), "x.csv", "not text in UTF-8"),
        ("a.png", "x.yaml", "no list of records"),
        ('{"cat": ["a.png"], "dog": ["b.png", "c.png"]}', "x.json", "keys 'cat', 'dog' .* a record for each image"),
        ('{"cat": ["a.png"], "dog": ["b.png"]}', "x.json", "keys 'cat', 'dog' .* a record for each image"),
        ('{"a.png": "cat", "b.png": "dog"}', "x.json", "keys 'a.png', 'b.png' .* a record for each image"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([*' ,;\t\n"[]{}:#-', "a.png", "path", "1", "NA"])),
    st.sampled_from(["csv", "json", "yaml"]),
)
def test_any_text_is_read_or_refused(pieces, suffix):
    try:
        table = read("".join(pieces), f"x.{suffix}")
    except InputError as error:
        assert f"x.{suffix}" in str(error)
    else:
        assert len(rows_of(table)) == len(table.places)
