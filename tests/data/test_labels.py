"""Which column of a Parquet file is the label, and what its values mean."""

from decimal import Decimal

import pyarrow as pa
import pytest

from clsweep.errors import InputError
from tests.data.trees import parquet, prepare, write

SITE = ["north", "north", "south", "south"]


@pytest.fixture
def prepared(store, tmp_path):
    def from_columns(columns, names=None, **keys):
        shades = range(len(next(iter(columns.values()))))
        return prepare(
            store, "parquet", write(tmp_path / "s", {"all.parquet": parquet(shades, names, **columns)}), **keys
        )

    return from_columns


def classes_by_shade(result):
    return {shade: name for rows in result.rows.values() for name, shade in rows}


TYPES = {
    "bool": ([True, False] * 2, ["False", "True"]),
    "float": ([10.0, 9.0] * 2, ["9", "10"]),
    "decimal": ([Decimal("10.0"), Decimal("9.0")] * 2, ["9", "10"]),
    "uint8": (pa.array([10, 9] * 2, pa.uint8()), ["9", "10"]),
    "dictionary": (pa.array(["dog", "cat"] * 2).dictionary_encode(), ["cat", "dog"]),
    "bytes": ([b"dog", b"cat"] * 2, ["cat", "dog"]),
}


@pytest.mark.parametrize("column", ["label", "Label", "labels"])
@pytest.mark.parametrize("kind", TYPES)
def test_a_column_called_label_is_the_label(prepared, kind, column):
    values, names = TYPES[kind]
    result = prepared({column: values, "site": SITE})
    assert result.manifest.class_names == names
    assert result.notes.count("'site'") == 1 and "\n" not in result.notes
    assert classes_by_shade(result) == dict(enumerate(names[::-1] * 2))


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [0.5, 1.0] * 2},
        {"label": [float("inf"), 1.0] * 2},
        {"label": [[0], [1]] * 2},
        {"label": [{"id": 0}, {"id": 1}] * 2},
        {"label": pa.array([0, 1] * 2, pa.int32()).cast(pa.date32())},
        {"label": [0, 1] * 2, "fine_label": [1, 0] * 2},
        {"label": [0, 1] * 2, "category": [0, 0, 1, 1]},
        {"score": [0.1, 0.2, 0.3, 0.4]},
        {"id": [0, 1, 2, 3]},
        {},
    ],
)
def test_no_other_column_is_taken_in_its_place(prepared, columns):
    with pytest.raises(InputError, match=r"dataset\.label_column"):
        prepared(columns | {"site": SITE})
    assert prepared(columns | {"site": SITE}, label_column="site").manifest.class_names == ["north", "south"]


def test_a_label_column_with_nothing_in_it_is_refused(prepared):
    with pytest.raises(InputError, match="4 unlabelled rows"):
        prepared({"label": [None] * 4, "site": SITE})


def test_an_unusual_negative_label_is_asked_about(prepared):
    with pytest.raises(InputError, match=r"dataset.missing_labels: \[.-2.\]"):
        prepared({"label": [-2, 0, 1] * 2})
    assert prepared({"label": [-2, 0, 1] * 2}, missing_labels=(-2,)).manifest.class_names == ["0", "1"]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        *(([gap, 0, 1, 0, 1], None) for gap in (None, -1, -100)),
        *(([gap, 0.0, 1.0, 0.0, 1.0], None) for gap in (float("nan"), -1.0)),
        *(([gap, "0", "1", "0", "1"], None) for gap in (None, "", " ", "-1")),
        *(([gap, 0, 1, 0, 1], ["0", "1"]) for gap in (None, -1)),
    ],
)
def test_unlabelled_rows_are_left_out_with_a_note(prepared, labels, names):
    result = prepared({"label": labels}, names)
    assert classes_by_shade(result) == {1: "0", 2: "1", 3: "0", 4: "1"}
    assert "1 unlabelled row of 'all.parquet'" in result.notes


@pytest.mark.parametrize(
    ("labels", "keys"),
    [([-1, 1], {}), ([-2, -1, 0, 1], {"negative_labels": True}), ([-1, 0, 1], {"missing_labels": ()})],
)
def test_negative_labels_can_be_classes(prepared, labels, keys):
    result = prepared({"label": labels * 2}, **keys)
    assert result.manifest.class_names == list(map(str, labels))
    assert not result.notes


def test_classes_that_are_spelt_nearly_alike_are_named(prepared):
    assert "'Cat', 'cat ' differ only" in prepared({"label": ["Cat", "cat ", "dog"] * 2}).notes


@pytest.mark.parametrize("column", ["label", "target", "pet"])
def test_a_test_file_may_lack_the_names_and_call_its_labels_otherwise(store, tmp_path, column):
    tree = {
        "train.parquet": parquet([1, 2], ["a", "b"], label=[0, 1]),
        "val.parquet": parquet([3, 4], **{column: [1, 0]}),
    }
    source, keys = write(tmp_path / "source", tree), {} if column == "label" else {"label_column": f"label+{column}"}
    if keys:
        with pytest.raises(InputError, match=rf"dataset.label_column: label\+{column}"):
            prepare(store, "parquet", source)
    assert prepare(store, "parquet", source, **keys).rows["test"] == [("b", 3), ("a", 4)]


@pytest.mark.parametrize("column", ["id", "Image_ID", "__index_level_0__"])
def test_a_test_file_s_counter_never_becomes_its_labels(store, tmp_path, column):
    tree = {"train.parquet": parquet(range(4), label=[0, 1] * 2), "test.parquet": parquet([8, 9], **{column: [0, 1]})}
    result = prepare(store, "parquet", write(tmp_path / "source", tree))
    assert set(classes_by_shade(result)) == {0, 1, 2, 3} and "Left out: 'test'" in result.notes
