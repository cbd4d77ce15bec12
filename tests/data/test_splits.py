"""Which folders and files are splits. Each layout holds the same pets, and must give the same rows."""

import pandas as pd
import pytest

from clsweep.errors import InputError
from tests.data.trees import PETS, grey, parquet, prepare, write, zipped

CLASSES = ("cat", "dog")
CUT = {"train": [("cat", 1), ("dog", 3)], "test": [("cat", 2), ("dog", 4)]}


def folders(train, test=None):
    """`{}` stands for the class."""
    rows = [(train, row) for row in PETS["train"]] + [(test, row) for row in PETS["test"] if test]
    return {f"{pattern.replace('{}', name)}/{shade}.png": grey(shade) for pattern, (name, shade) in rows}


def extra(pattern):
    return {f"{pattern.replace('{}', name)}/{shade}.png": grey(shade) for name in CLASSES for shade in (8, 9)}


def table(rows, **columns):
    return parquet([shade for _, shade in rows], label=[name for name, _ in rows], **columns)


TRAIN, TEST, EXTRA = table(PETS["train"]), table(PETS["test"]), table([("cat", 8), ("dog", 9)])
ALL = PETS["train"] + PETS["test"]


@pytest.fixture
def prepared(store, tmp_path):
    def from_tree(tree, **keys):
        name = "parquet" if any(".parquet" in path for path in tree) else "folder"
        return prepare(store, name, write(tmp_path / "source", tree), **keys)

    return from_tree


PAIRS = [
    *(("train", test) for test in ("TEST", "val", "valid", "validation", "eval", "dev", "holdout", "held-out")),
    *(("Training", "Testing"), ("TRAIN", "Validation"), ("Train2017", "Val2017"), ("train_set", "test_set")),
    *(("trainset", "testset"), ("Training Data", "Testing Data"), ("TrainImages", "EvalImages"), ("1_train", "2_test")),
    *(("seg_train", "seg_test"), ("Training", "PublicTest"), ("trainval", "test")),
]


@pytest.mark.parametrize(("train", "test"), PAIRS)
def test_the_names_that_people_give_splits(store, tmp_path, train, test):
    trees = [
        ("folder", folders(f"{train}/{{}}", f"{test}/{{}}")),
        ("folder", folders(f"pets/{train}/{train}/{{}}", f"pets/{test}/{test}/{{}}")),
        ("parquet", {f"{train}.parquet": TRAIN, f"{test}.parquet": TEST}),
        ("parquet", {f"data/{train}/0000.parquet": TRAIN, f"data/{test}/0000.parquet": TEST}),
        ("folder", folders(f"{{}}/{train}", f"{{}}/{test}")),
    ]
    for number, (name, tree) in enumerate(trees):
        result = prepare(store, name, write(tmp_path / str(number), tree))
        assert (result.rows, result.notes) == (PETS, ""), list(tree)


READ = {
    "wrapped inside": folders("train/images/{}", "test/{}"),
    "doubled classes": folders("{}/{}/train", "{}/{}/test"),
    "images below the split": folders("{}/train/images", "{}/test/images"),
    "only the test set is named, below": folders("{}", "{}/test"),
    "shards with hashes": {
        "data/train-00000-of-00002-1359597a978bc4fa.parquet": table(PETS["train"][:1]),
        "data/train-00001-of-00002-abcdefabcdefabcd.parquet": table(PETS["train"][1:]),
        "data/dev-00000-of-00001-70d52db3c749a935.parquet": TEST,
    },
    "numbered parts": {
        "train_part1.parquet": table(PETS["train"][:1]),
        "train_part2.parquet": table(PETS["train"][1:]),
        "test.parquet": TEST,
    },
    "numbers in front": {
        "000_train.parquet": table(PETS["train"][:1]),
        "001_train.parquet": table(PETS["train"][1:]),
        "000_test.parquet": TEST,
    },
    "spark": {
        "train.parquet/part-00000-5f1c2e9a-77b1-4c1e-a0aa-3a3b5e2f9d10-c000.snappy.parquet": TRAIN,
        "test.parquet/part-00000-0b1c2e9a-77b1-4c1e-a0aa-3a3b5e2f9d10-c000.snappy.parquet": TEST,
    },
    "a split's word in the data set's name": {"crash_test-train.parquet": TRAIN, "crash_test-val.parquet": TEST},
    "each saved as train": {"train/train-00000-of-00001.parquet": TRAIN, "test/train-00000-of-00001.parquet": TEST},
    "hive": {
        f"split={split}/label={name}/part-{shade}.parquet": parquet([shade])
        for split in PETS
        for name, shade in PETS[split]
    },
    "hive, the class first": {
        f"label={name}/split={split}/part-{shade}.parquet": parquet([shade])
        for split in PETS
        for name, shade in PETS[split]
    },
}


@pytest.mark.parametrize("layout", READ)
def test_layouts_that_need_no_word(prepared, layout):
    result = prepared(READ[layout])
    assert (result.rows, result.notes) == (PETS, "")


NOTED = {
    "'val'": folders("train/{}", "test/{}") | extra("val/{}"),
    "'Validation'": folders("{}/train", "{}/test") | extra("{}/Validation"),
    "'cat', 'dog'": folders("train/{}", "test/{}") | extra("{}"),
    "'cat/9.png'": folders("{}/train", "{}/test") | extra("{}"),
    "'train_aug'": folders("train/{}", "test/{}") | extra("train_aug/{}"),
    "'seg_pred'": folders("seg_train/seg_train/{}", "seg_test/seg_test/{}") | extra("seg_pred/seg_pred"),
    "'test'": folders("train/{}", "val/{}") | extra("test/test"),
    "'pets'": folders("train/{}", "test/{}") | folders("pets/train/{}", "pets/test/{}"),
    "in no class or in no split: 'train/unlabeled/8.png'": folders("train/{}", "test/{}") | extra("train/unlabeled"),
    "'test/9.png'": folders("train/{}", "test/{}") | {"test/9.png": grey(9)},
    "'test/cat/scan.dcm'": folders("train/{}", "test/{}") | {"test/cat/scan.dcm": b""},
    "hidden: 'train/.fox'": folders("train/{}", "test/{}") | extra("train/.fox"),
    "'train/cat/\\x1b[31m\\n.txt'": folders("train/{}", "test/{}") | {"train/cat/\x1b[31m\n.txt": b""},
    "'train/cat/*.xml (30)'": folders("train/{}", "test/{}") | {f"train/cat/{n}.xml": b"" for n in range(30)},
    "'extra'": {"train.parquet": TRAIN, "test.parquet": TEST, "extra.parquet": EXTRA},
    "'train_extra'": {"train.parquet": TRAIN, "test.parquet": TEST, "train_extra.parquet": EXTRA},
    "Left out: 'test'": {"train.parquet": TRAIN, "val.parquet": TEST, "test.parquet": parquet([8, 9], id=[0, 1])},
    "not as many files 'train-*'": {"train-00000-of-00002.parquet": TRAIN, "test.parquet": TEST},
    "columns 'id', 'x'": {"all.parquet": table(ALL, id=range(6), x=[1] * 6, split=["train"] * 4 + ["test"] * 2)},
    "paths show the splits 'test', 'train'": {
        "all.parquet": table(ALL, file=[f"{split}/{shade}.png" for split in PETS for _, shade in PETS[split]])
    },
    "dataset.layout to class": {f"{name}/{split}_{n}.png": grey(n) for split in PETS for name, n in PETS[split]},
    "columns 'year'": {f"year=2024/{split}.parquet": table(rows) for split, rows in PETS.items()},
    "column 'Usage'": {"all.parquet": table(ALL, Usage=["Training"] * 4 + ["PublicTest"] * 2)},
    "column 'fold'": {"train.parquet": table(ALL, fold=["Train"] * 4 + ["Val"] * 2)},
    **{
        f"column '{flag}'": {
            "all.parquet": table(ALL, **{flag: ["train" in flag.lower()] * 4 + ["train" not in flag.lower()] * 2})
        }
        for flag in ("is_valid", "Is Test", "IS_TRAIN", "IsTest", "Train", "training")
    },
    "paths show the splits 'test', 'train'.": {
        "all.parquet": pd.DataFrame(
            {"image": {"bytes": grey(shade), "path": f"{split}/{shade}.png"}, "label": name}
            for split in PETS
            for name, shade in PETS[split]
        ).to_parquet()
    },
}


@pytest.mark.parametrize("note", NOTED)
def test_what_is_not_used_is_named(prepared, note):
    result = prepared(NOTED[note])
    assert result.rows == PETS
    assert note in result.notes


@pytest.mark.parametrize(
    "tree",
    [
        folders("train/{}") | extra("test"),
        folders("Training/{}") | extra("Testing/images"),
        {"train.parquet": TRAIN, "test.parquet": parquet([8, 9], label=[None, None])},
    ],
)
def test_a_test_set_is_cut_beside_one_without_labels(prepared, tree):
    result = prepared(tree)
    assert result.rows == CUT
    assert "has no labels" in result.notes


def rows_of(names):
    return {split: [(name, shade) for name in sorted(names)] for split, shade in (("train", 1), ("test", 2))}


@pytest.mark.parametrize("inner", ["", "images/"])
@pytest.mark.parametrize(
    "names",
    [("bus", "train"), ("valid", "invalid"), ("bullet_train", "test_tube"), ("contest", "training", "dev_board")],
)
def test_a_class_may_have_the_name_of_a_split(prepared, names, inner):
    assert prepared({f"{name}/{inner}{n}.png": grey(n) for name in names for n in (1, 2)}).rows == rows_of(names)


@pytest.mark.parametrize("pattern", ["{split}/{name}", "{name}/{split}"])
def test_classes_called_train_and_test_within_splits(prepared, pattern):
    names, splits = ("bus", "test", "train"), {"train": 1, "test": 2}
    tree = {
        f"{pattern.format(split=split, name=name)}/1.png": grey(splits[split]) for split in splits for name in names
    }
    assert prepared(tree).rows == rows_of(names)


#: The key that the refusal names, the tree, the keys that settle it, and the rows then.
DOUBTFUL = [
    ("layout", folders("cars_train/{}", "our_test/{}"), {"layout": "split/class"}, PETS),
    ("layout", folders("fit/{}", "score/{}"), {"train_split": "fit", "test_split": "score"}, PETS),
    ("layout", folders("{}_train", "{}_test") | extra("{}_train") | extra("{}_test"), {"layout": "class"}, None),
    *(("layout", extra("{}") | extra(name), {"layout": "class"}, None) for name in ("cat_test", "Val dog", "dogTrain")),
    ("layout", folders("train/{}", "test/{}") | extra("train/cat_test"), None, None),
    ("layout", extra("Train {}") | extra("Val {}"), {"layout": "class"}, None),
    ("layout", folders("{}/day", "{}/night"), {"layout": "class"}, None),
    ("train_split", folders("{}", "test/{}"), {"train_split": "."}, PETS),
    ("train_split", folders("{}/{}_train", "{}/{}_test"), {"train_split": "*_train", "test_split": "*_test"}, PETS),
    (
        "test_split",
        {"train.parquet": TRAIN, "test1.parquet": TEST, "test2.parquet": EXTRA},
        {"test_split": "test1"},
        PETS,
    ),
    ("layout", folders("train/{}", "mine/{}"), {"train_split": "train", "test_split": "Mine"}, PETS),
    ("layout", folders("train/{}", "mine/{}"), {"test_split": "mine"}, PETS),
    ("layout", folders("train/{}", "mine/{}"), {"test_split": "none"}, CUT),
    ("layout", folders("{}/train", "{}/mine"), {"test_split": "mine"}, PETS),
    ("test_split", folders("train/{}", "test_a/{}") | extra("test_b/{}"), {"test_split": "test_a"}, PETS),
    ("test_split", folders("train/{}") | {"test.zip": zipped({})}, {"test_split": "none"}, CUT),
    ("train_split", folders("{}/my_train", "{}/our_test"), {"train_split": "my_train"}, PETS),
    ("train_split", folders("fit/{}", "score/{}") | extra("fit/x{}") | extra("score/x{}"), {"layout": "class"}, None),
    ("layout", extra("train/train") | extra("train/val") | extra("test/train") | extra("test/val"), None, None),
    ("train_split", folders("val/{}", "test/{}"), {"train_split": "val"}, PETS),
    ("train_split", folders("mine/{}", "test/{}"), {"train_split": "mine"}, PETS),
    ("train_split", folders("{}") | extra("test"), {"train_split": "."}, CUT),
    ("train_split", folders("train1/{}", "test/{}") | extra("train2/{}"), {"train_split": "train1"}, PETS),
    ("layout", {f"{n}/{s}.png": grey(s) for n in ("train", "test") for s in (1, 2)}, {"layout": "class"}, None),
    ("layout", folders("v1/train/{}", "v1/test/{}") | folders("v2/train/{}", "v2/test/{}"), None, None),
    ("layout", folders("data/train/{}", "data/test/{}") | extra("docs"), None, None),
    ("layout", folders("a/b/train/{}", "a/b/test/{}") | extra("a/c") | extra("docs"), {"layout": "class"}, None),
    ("layout", folders("{}") | folders("pets/{}"), {"layout": "class"}, None),
    ("layout", folders("train/{}", "test/{}") | extra("train/val/{}"), None, None),
    ("test_split", {"train.parquet": TRAIN, "mine.parquet": TEST}, {"test_split": "mine.parquet"}, PETS),
    ("test_split", {"train.parquet": TRAIN, "mine.parquet": TEST}, {"test_split": "none"}, CUT),
    (
        "test_split",
        {"train.parquet": TRAIN, "test_2019.parquet": TEST, "test_2020.parquet": EXTRA},
        {"test_split": "test_2019"},
        PETS,
    ),
    (
        "train_split",
        {"train_fold1.parquet": TRAIN, "train_fold2.parquet": EXTRA, "test.parquet": TEST},
        {"train_split": "train_fold1"},
        PETS,
    ),
    ("train_split", {"a/0.parquet": TRAIN, "b/0.parquet": TEST}, {"train_split": "a", "test_split": "b"}, PETS),
    (
        "train_split",
        {
            f"{name}/{split}.parquet": table([r for r in PETS[split] if r[0] == name])
            for name in CLASSES
            for split in PETS
        },
        {"train_split": "cat/train+dog/train", "test_split": "*/test"},
        PETS,
    ),
    (
        "train_split",
        {"all.parquet": table(ALL, split=[0] * 4 + [2] * 2)},
        {"train_split": "0", "test_split": "2"},
        PETS,
    ),
]


@pytest.mark.parametrize(("key", "tree", "keys", "rows"), DOUBTFUL, ids=range(len(DOUBTFUL)))
def test_two_readings_are_refused_with_the_key_that_settles_it(prepared, key, tree, keys, rows):
    with pytest.raises(InputError, match=rf"dataset\.{key}"):
        prepared(tree)
    if rows:
        assert prepared(tree, **keys).rows == rows
    elif keys:
        assert prepared(tree, **keys).manifest.class_names == sorted({path.partition("/")[0] for path in tree})


@pytest.mark.parametrize("tree", [folders("train/{}", "test/{}"), {"train.parquet": TRAIN, "test.parquet": TEST}])
def test_a_key_that_names_no_split_is_refused(prepared, tree):
    with pytest.raises(InputError, match=r"'tset'.* 'test', 'train'"):
        prepared(tree, test_split="tset")
    with pytest.raises(InputError, match="none is left"):
        prepared(tree, train_split="test", test_split="test")
