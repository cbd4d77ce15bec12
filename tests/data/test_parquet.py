import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clsweep.errors import InputError
from tests.data.trees import PETS, parquet, png, prepare, write, zipped

NAMES = ["cat", "dog"]
TRAIN, TEST = parquet([1, 2, 3, 4], NAMES, label=[0, 0, 1, 1]), parquet([5, 6], NAMES, label=[0, 1])


@pytest.fixture
def prepared(store, tmp_path):
    return lambda tree, **keys: prepare(store, "parquet", write(tmp_path / "source", tree), **keys)


LAYOUTS = {
    "several files": {
        "data/train-00001-of-00002.parquet": parquet([4], NAMES, label=[1]),
        "data/train-00000-of-00002.parquet": parquet([1, 2, 3], NAMES, label=[0, 0, 1]),
        "data/validation-00000-of-00001.parquet": TEST,
        "README.md": b"A card",
    },
    "split folders": {"default/train/0000.parquet": TRAIN, "default/test/0000.parquet": TEST},
    "secret test labels": {
        "train.parquet": TRAIN,
        "val.parquet": TEST,
        "test.parquet": parquet([9], NAMES, label=[-1]),
    },
    "names as labels": {
        "train.parquet": parquet([1, 2, 3, 4], category=["cat", "cat", "dog", "dog"]),
        "test.parquet": parquet([5, 6], category=pa.array(NAMES).dictionary_encode()),
    },
    "a class label among other columns, and a name without rows": {
        "train.parquet": parquet([1, 2, 3, 4], ["cat", "cow", "dog"], id=[7, 8, 9, 10], pet=[0, 0, 2, 2]),
        "test.parquet": parquet([5, 6], ["dog", "cat"], id=[11, 12], pet=[1, 0]),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_rows(prepared, layout):
    result = prepared(LAYOUTS[layout])
    assert (result.rows, result.manifest.class_names) == (PETS, NAMES)


def test_parquet_files_in_an_archive(store, tmp_path):
    write(tmp_path, {"pets.zip": zipped({"train.parquet": TRAIN, "test.parquet": TEST})})
    assert prepare(store, "parquet", tmp_path / "pets.zip").rows == PETS


def test_one_file_of_plain_bytes_and_numbers(store, tmp_path):
    pq.write_table(pa.table({"jpg": [png(shade) for shade in range(4)], "target": [10, 9, 10, 9]}), tmp_path / "all")
    result = prepare(store, "parquet", tmp_path / "all")
    assert result.manifest.class_names == ["9", "10"]
    assert result.rows == {"train": [("10", 0), ("9", 1)], "test": [("10", 2), ("9", 3)]}


def test_a_doubtful_column_must_be_named(prepared):
    tree = {"all.parquet": parquet([1, 2, 3, 4], kind=list("aabb"), colour=list("xyxy"))}
    with pytest.raises(InputError, match=r"(?s)kind \| colour.* a +\| x.*label_column: kind\n.*label_column: colour"):
        prepared(tree)
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        prepared(tree, label_column="color")
    assert prepared(tree, label_column="colour").manifest.class_names == ["x", "y"]


WRONG = {
    "Cannot read train.parquet": TRAIN[:-20],
    "image train.parquet, row 2": parquet([1, 2, b"junk"], NAMES, label=[0, 1, 1]),
    "train.parquet, row 1: the row holds no image bytes": parquet([1, None], NAMES, label=[0, 1]),
    "row 1 of train.parquet, 'label' holds 2, which is no class": parquet([1, 2], NAMES, label=[0, 2]),
    "(?s)no image of 'dog'.*1 unlabelled row of 'train.parquet'": parquet([1, 2], NAMES, label=[0, -1]),
    "'label' holds <list": parquet([1, 2], label=[[0], [0, 1]]),
    "train split has no image of 'dog'": parquet([1, 2], NAMES, label=[0, 0]),
    "repeats 'cat'": parquet([1, 2, 3], ["cat", "dog", "cat"], label=[0, 1, 2]),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_file_is_explained(prepared, cause):
    with pytest.raises(InputError, match=cause):
        prepared({"train.parquet": WRONG[cause], "test.parquet": TEST})


def test_two_configurations_are_not_mixed(prepared):
    with pytest.raises(InputError, match=r"(?s)'full/train', 'small/train' could be .* dataset\.train_split"):
        prepared({"full/train.parquet": TRAIN, "small/train.parquet": TRAIN})


def test_pooled_splits_keep_the_order_of_their_files(prepared):
    tree = {"extra.parquet": parquet([9], NAMES, label=[1]), "train.parquet": TRAIN, "test.parquet": TEST}
    assert prepared(tree, train_split="train+extra").rows["train"] == [("dog", 9), *PETS["train"]]


def test_the_metadata_may_name_the_splits(prepared):
    labels, splits = ["cat", "cat", "dog", "dog", "cat", "dog"], [0, 0, 0, 0, 1, 1]
    assert prepared({"all.parquet": parquet(range(1, 7), ["train", "test"], label=labels, subset=splits)}).rows == PETS


def test_hive_folders_as_pyarrow_writes_them(store, tmp_path):
    labels = ["sea lion", "a/b=c"] * 2 + [None]
    table = pa.table({"image": list(map(png, range(5))), "Class Name": labels})
    pq.write_to_dataset(table, tmp_path / "hive", partition_cols=["Class Name"])
    result = prepare(store, "parquet", tmp_path / "hive")
    assert result.manifest.class_names == ["a/b=c", "sea lion"] and "1 unlabelled row" in result.notes


@pytest.mark.parametrize("gap", [None, ""])
def test_the_training_set_says_whether_labels_are_numbers(prepared, gap):
    tree = {"test.parquet": parquet([9], label=[gap]), "train.parquet": parquet(range(4), label=[10, 9] * 2)}
    assert prepared(tree).manifest.class_names == ["9", "10"]
