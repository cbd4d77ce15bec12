"""Adding, shuffling and renaming the columns of a list or a Parquet file never changes a label without a word."""

import io
import re
import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.data.io.workspace import open_workspace
from clsweep.data.prepare import read_source
from clsweep.data.settings import DATASETS
from clsweep.errors import InputError
from tests.data.trees import grey, write

LABELS = ["cat", "dog", "owl"] * 4
PATHS = [f"day{row % 2}/{row}.png" for row in range(12)]
IMAGES = {path: grey(row) for row, path in enumerate(PATHS)}
USUAL = ["label", "Labels", "class", "Class Name", "category", "target", "class_id"]
UNUSUAL = ["fold", "id", "index", "y", "species", "site", "set", "name", "Unnamed: 0", "0"]
OTHERS = [list(range(12)), [0, 1] * 6, [0, 1, 2] * 4, ["north"] * 6 + ["south"] * 6, [0.5] * 12, ["x", None, "y"] * 4]


def saved(frame, form):
    if form == "parquet":
        return frame.assign(path=list(IMAGES.values())).to_parquet()
    if form == "json":
        return frame.to_json(orient="records").encode()
    return (pd.read_csv(io.StringIO(frame.to_csv())) if form == "twice.csv" else frame).to_csv().encode()


def labels_and_notes(source, **keys):
    name = "parquet" if source.suffix == ".parquet" else "list"
    with open_workspace(lambda *_: None) as workspace:
        dataset = read_source(DATASETS[name](name=name, source=str(source), **keys), workspace)
    assert dataset.test is None
    return list(dataset.train.classes), "\n".join(workspace.notes)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    names=st.lists(st.sampled_from(USUAL + UNUSUAL), min_size=1, max_size=4, unique=True).filter(
        lambda names: names[0] != "Unnamed: 0"
    ),
    form=st.sampled_from(["csv", "twice.csv", "json", "parquet"]),
    data=st.data(),
)
def test_the_labels_stay_or_their_column_is_named(names, form, data):
    label, *others = names
    columns = {"path": PATHS, label: LABELS} | {name: data.draw(st.sampled_from(OTHERS)) for name in others}
    frame = pd.DataFrame(columns)[data.draw(st.permutations(list(columns)))]
    with tempfile.TemporaryDirectory() as folder:
        source = write(Path(folder), IMAGES | {f"all.{form}": saved(frame, form)}) / f"all.{form}"
        assert labels_and_notes(source, label_column=label)[0] == LABELS
        try:
            found, notes = labels_and_notes(source)
        except InputError as error:
            assert "dataset.label_column" in str(error)
            assert label not in USUAL or set(others) & set(USUAL), "a conventional name without a rival is enough"
            return
    unused = "".join(re.findall("Not used: .*", notes))
    if found != LABELS:
        assert f"'{label}'" in unused and set(others) & set(USUAL), "only a conventional name takes their place"
    else:
        assert label in USUAL
        assert all(unused.count(f"'{name}'") == 1 for name in others if name != "Unnamed: 0")
