"""Over generated layouts: each image is stored once, in its own class and split, or else it is named."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.errors import InputError
from clsweep.store.files import Store
from tests.data.trees import grey, parquet, prepare, write, zipped

TRAIN = ["train", "Training", "TRAIN", "train_set", "Train2017", "seg_train"]
HELD_OUT = ["test", "Testing", "val", "Validation", "eval", "dev", "test_set", "seg_test"]
UNHEARD_OF = ["fit", "gallery"]
CLASSES = ["cat", "dog", "St. Bernard", "bullet_train", "test_tube", "train"]


class Image(NamedTuple):
    split: str
    #: None if it has no label.
    label: str | None
    #: A note that quotes any of these has named it.
    names: tuple[str, ...]


@st.composite
def contents(draw):
    """Each split's labels. All classes are in each split, unless it has no labels."""
    classes = draw(st.lists(st.sampled_from(CLASSES), min_size=2, max_size=3, unique=True))
    first = draw(st.sampled_from(TRAIN * 3 + UNHEARD_OF))
    others = draw(st.lists(st.sampled_from(HELD_OUT * 2 + TRAIN + UNHEARD_OF), max_size=2))
    names = {name.lower(): name for name in (*others, first) if name.lower() != first.lower() or name == first}
    is_labelled = st.sampled_from([True, True, True, False])
    return {name: classes * 2 if name == first or draw(is_labelled) else [None] * 2 for name in names.values()}


@st.composite
def folder_layouts(draw):
    top = draw(st.sampled_from(["", "pets/", "archive/pets/"]))
    pattern = draw(st.sampled_from(["{0}/{1}", "{0}/{0}/{1}", "{0}/images/{1}", "{0}/{1}/day1", "{1}/{0}"]))
    tree, images = {}, []

    def add(path, split, label, *names):
        tree[top + path] = grey(len(images))
        images.append(Image(split, label, (top + path, *names)))

    splits = draw(contents())
    for split, labels in splits.items():
        for label in labels:
            folder = pattern.format(split, label) if label else split
            add(f"{folder}/{len(images)}.png", split, label, split)
    first = next(iter(tree)).removeprefix(top).rpartition("/")[0]
    for stray in draw(st.sets(st.sampled_from(["cover.png", f"{first}/scan.dcm", f"{first}/.x.png", f"{first}/x"]))):
        add(stray, "", None)
    return "folder", tree, images


@st.composite
def parquet_layouts(draw):
    patterns = ["{0}-{1}.parquet", "data/{0}-0000{1}-of-00002.parquet", "{0}/000{1}.parquet", "split={0}/{1}.parquet"]
    pattern = draw(st.sampled_from([*patterns, "all-{1}.parquet"]))
    gap, has_gaps, column = (
        draw(st.sampled_from([None, -1])),
        draw(st.booleans()),
        draw(st.sampled_from(["label", "target"])),
    )
    files, images = {}, []
    for split, labels in draw(contents()).items():
        for row, label in enumerate(labels + [None] * has_gaps):
            path = pattern.format(split, row % 2)
            files.setdefault(path, []).append((len(images), gap if label is None else CLASSES.index(label), split))
            images.append(Image(split, label, (split, *[path] * (label is None))))
    tree = {}
    for path, rows in files.items():
        shades, labels, splits = map(list, zip(*rows, strict=True))
        other = {"split": splits} if pattern.startswith("all") else {"id": shades}
        tree[path] = parquet(shades, CLASSES, **other, **{column: labels})
    return "parquet", tree, images


def check_accounts(layout, is_zipped):
    name, tree, images = layout
    with tempfile.TemporaryDirectory() as folder:
        source = write(Path(folder, "source"), {"all.zip": zipped(tree)} if is_zipped else tree)
        try:
            result = prepare(Store(Path(folder, "store")), name, source / "all.zip" if is_zipped else source)
        except InputError as error:
            assert not is_ordinary(images), f"{error}\n{list(tree)}"
            assert "dataset." in str(error).partition(": ")[2], f"{error}\n{list(tree)}"
            return
        rows, about = result.rows, f"{result.notes}\n{list(tree)}\n{result.rows}"
    stored = {shade: (split, label) for split in rows for label, shade in rows[split]}
    assert len(stored) == sum(map(len, rows.values())), "an image is stored twice"
    left_out = "\n".join(line.partition(". The t")[0] for line in result.notes.splitlines() if "Left out" in line)
    for shade, image in enumerate(images):
        if shade not in stored:
            assert any(f"'{each}'" in left_out for each in image.names), f"{image} is dropped\n{about}"
    # Splits with unheard-of names cannot be known from classes. The note must then offer the keys.
    if {image.split for image in images} & {*UNHEARD_OF} and "dataset.layout" in result.notes:
        return
    for shade, (_, label) in stored.items():
        assert label == images[shade].label, f"{images[shade]} is relabelled\n{about}"
    [train], [test] = ({images[shade].split for _, shade in rows[split]} for split in ("train", "test"))
    assert train not in HELD_OUT and (test not in TRAIN or test == train), about
    if train == test:
        assert all(image.split == train for image in images if image.label), f"a test set lies unused\n{about}"


def is_ordinary(images):
    """A training and a labelled test split, named alike, and nothing else but strays: this may never be refused."""
    splits = {image.split for image in images if image.label}
    is_all = splits == {image.split for image in images} - {""} and len({"seg" in split for split in splits}) == 1
    return is_all and len(splits) == 2 and len(splits & set(TRAIN)) == len(splits & set(HELD_OUT)) == 1


@pytest.mark.slow
@settings(max_examples=120)
@given(folder_layouts(), st.booleans())
def test_no_file_of_a_folder_is_dropped_or_relabelled_without_a_word(layout, is_zipped):
    check_accounts(layout, is_zipped)


@pytest.mark.slow
@settings(max_examples=80)
@given(parquet_layouts(), st.booleans())
def test_no_parquet_row_is_dropped_or_relabelled_without_a_word(layout, is_zipped):
    check_accounts(layout, is_zipped)
