"""List files and CSV files, as people save them."""

import csv
import io
import json
import re

import pandas as pd
import pytest

from clsweep.data.formats import lists
from clsweep.data.io.files import File
from clsweep.data.manifest import Manifest
from clsweep.data.notes import Notes
from clsweep.data.settings import OwnList
from clsweep.errors import InputError
from tests.data.trees import PETS, grey, pets, prepare, shaded, write, zipped


def entries(content, tree=(), **keys):
    file, options = File(("list.csv",), 1, lambda: io.BytesIO(content.encode())), OwnList(name="list", **keys)
    samples = lists._samples(file, options, Notes(), tree.__contains__)
    return [(each.image, each.label, each.split, each.domain or None) for each in samples]


@pytest.fixture
def read(store, tmp_path):
    def read(text, tree=None, tested=None, **keys):
        folder = tmp_path / f"source{len(list(tmp_path.iterdir()))}"
        write(folder, (pets() if tree is None else tree) | {"list.csv": text.replace("HERE", str(folder)).encode()})
        if tested:
            keys["test_list"] = str(write(folder, {"test.csv": tested.encode()}) / "test.csv")
        return prepare(store, "list", folder / "list.csv", **keys)

    return read


def table(line, header="path,label,split"):
    rows = [line.format(split=split, name=name, shade=shade) for split in PETS for name, shade in PETS[split]]
    return "\n".join([header, *rows])


TABLE = table("{split}/{name}/{shade}.png,{name},{split}")


@pytest.mark.parametrize(
    "text",
    [
        "my cats/a, b.jpg 3\nd.png 4\n",
        '"my cats/a, b.jpg"   3\n\n"d.png"\t4',
        "3 my cats/a, b.jpg\n4 d.png",
        "path label\nmy cats/a, b.jpg 3\n# checked\nd.png 4",
        "sep=;\nImages;;\n;;\n path ; label ;\nmy cats/a, b.jpg ; 3 ;\n;;\npath;label;\nd.png;4",
        ',file,target\n0,"my cats/a, b.jpg",3\n1,d.png,4',
        "id\timage\tlabel\tclass_name\n7\tmy cats/a, b.jpg\t3\tcat\n8\td.png\t4\tdog",
    ],
)
def test_typed_and_exported_lists(text):
    assert entries(text) == [("my cats/a, b.jpg", "3", ".", None), ("d.png", "4", ".", None)]


@pytest.mark.parametrize("key", ["path", "label", "domain", "split"])
@pytest.mark.parametrize("value", [["cat", "dog"], {"name": "cat"}])
def test_a_list_or_a_mapping_is_no_value(store, tmp_path, key, value):
    records = [
        {"path": f"{split}/{name}/{shade}.png", "label": name, "domain": "day", "split": split}
        for split in PETS
        for name, shade in PETS[split]
    ]
    records[1][key] = value
    write(tmp_path / "source", pets() | {"list.json": json.dumps(records).encode()})
    with pytest.raises(InputError, match=rf"entry 2 of list.json, '{key}' holds <{type(value).__name__}>"):
        prepare(store, "list", tmp_path / "source/list.json")


def test_keys_name_columns_by_heading_or_number():
    assert entries("a.jpg great tit\nb.jpg wren")[0][1] == "great tit"
    assert entries("a.jpg,great\N{NO-BREAK SPACE}tit")[0][1] == "great tit"
    keys = {"label_column": 2, "domain_column": "3", "split_column": 4}
    assert entries("a.jpg 1 day A\nb.jpg 2 night B", **keys)[1] == ("b.jpg", "2", "B", "night")
    text = "key;Sub Species;Domain;is_valid\na;x;day;False\nb;y;day;True"
    assert entries(text, path_column="key", label_column="sub_species")[1] == ("b", "y", "test", "day")
    assert entries(text, path_column="key", label_column=2, domain_column="none")[0] == ("a", "x", "train", None)


@pytest.mark.parametrize(
    ("path", "is_noted"),
    [
        ("./{split}/{name}/{shade}.png", False),
        (r"{split}\{name}\{shade}.png", False),
        ("HERE/{split}/{name}/{shade}.png", False),
        ("test/../{split}/{name}/{shade}.png", False),
        ("{split}/{name}/{shade}", False),
        (r"C:\Users\me\pets\{split}\{name}\{shade}.png", True),
        ("/home/nobody/pets/{split}/{name}/{shade}.png", True),
        ("{name}/{shade}.png", True),
    ],
)
def test_paths_are_found_however_they_are_written(read, path, is_noted):
    result = read(table(path + ",{name},{split}"))
    assert result.rows == PETS
    assert "is taken to be 'train/cat/1.png'" in result.notes if is_noted else not result.notes


def test_namesakes_in_two_folders_go_by_their_split(read):
    tree = {"train/1.png": grey(1), "train/2.png": grey(2), "test/1.png": grey(3), "test/2.png": grey(4)}
    result = read("1.png 10\n2.png 9", tree, tested="1.png 9\n2.png 10")
    assert result.rows == {"train": [("10", 1), ("9", 2)], "test": [("9", 3), ("10", 4)]}
    assert result.manifest.class_names == ["9", "10"]


def test_both_lists_may_have_the_same_name(store, tmp_path):
    lists = {
        f"{split}/list.txt": "".join(f"{split}/{n}/{s}.png {n}\n" for n, s in PETS[split]).encode() for split in PETS
    }
    folder = write(tmp_path / "source", pets() | lists)
    keys = {"test_list": str(folder / "test/list.txt"), "root": str(folder)}
    assert prepare(store, "list", folder / "train/list.txt", **keys).rows == PETS


def test_images_may_lie_in_an_archive_or_outside_the_folder(read, tmp_path):
    write(tmp_path, {"pets.zip": zipped(pets("pets/"))} | pets("beside/"))
    assert read(TABLE, {}, root=str(tmp_path / "pets.zip")).rows == PETS
    assert read(table("../beside/{split}/{name}/{shade}.png,{name},{split}"), {}).rows == PETS
    assert read(table("{split}/{name}/{shade}.png,{split}", "path,split")).rows == PETS


def test_each_domain_gives_a_share_and_gaps_are_left_out(read):
    labels = ["0", "0.0", "1.0e+00", "01", "0", "0", "", "NaN", "-1"]
    rows = [f"x/{shade}.png,{label},{'b' if shade < 4 else 'a'}" for shade, label in enumerate(labels)]
    result = read("\n".join(["file,label,domain", *rows]), shaded({"x": range(10)}) | {"val.csv": b""})
    assert result.domain_rows["test"] == [("b", "0", 1), ("b", "1", 3), ("a", "0", 5)]
    assert result.manifest.domain_counts["train"] == [[1, 0], [1, 1]]
    assert "3 unlabelled rows of 'list.csv', such as line 8 of list.csv" in result.notes
    assert "in no list: 'x/9.png'" in result.notes and "'val.csv', set dataset.test_list" in result.notes


@pytest.mark.parametrize("changed", ["list.txt", "test.txt", "1.png", "test/dog/6.png"])
def test_a_changed_list_or_image_is_prepared_again_but_a_source_that_has_gone_is_not(store, tmp_path, changed):
    lists = {"list.txt": b"1.png 0\ntrain/dog/3.png 1", "test.txt": b"test/cat/5.png 0\ntest/dog/6.png 1"}
    folder = write(tmp_path / "source", pets() | {"1.png": grey(1)} | lists)
    keys = {"name": "list", "source": str(folder / "list.txt"), "test_list": str(folder / "test.txt"), "side": 4}
    manifest = prepare(store, **keys).manifest
    write(folder, {"log.txt": b"started"})
    assert Manifest.find(store, OwnList(**keys)) == manifest
    write(folder, {changed: b"other"})
    assert Manifest.find(store, OwnList(**keys)) is None
    folder.rename(tmp_path / "moved")
    assert Manifest.find(store, OwnList(**keys)) == manifest


def test_a_missing_image_is_not_taken_for_a_namesake(read):
    text = f"{TABLE}\ntest/cat/1.png,cat,test"
    with pytest.raises(InputError, match=r"'test/cat/1.png' in line 8 of list.csv"):
        read(text)
    assert read(text, skip_unreadable=True).rows == PETS


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("", {}, "list.csv is empty"),
        ("path,label", {}, "no rows"),
        (f"{TABLE}\ntrain/cat/1.png,dog,test", {}, "listed in line 2 of list.csv and in line 8"),
        (f"{TABLE}\na,b.png,dog,test", {}, "line 8 of list.csv, 'test' stands under no heading"),
        ("train/cat/1.png,1\nTotal,1", {}, "'Total' in line 2"),
        (f"{TABLE}\n,dog,test", {}, "cannot be found: '' in line 8"),
        (TABLE.replace("test/cat", '"test/cat'), {}, "line 6 of list.csv"),
        (TABLE, {"label_column": "kind"}, "no column 'kind'. Choose from: label, path, split"),
        (TABLE, {"tested": "test/cat/5.png cat"}, "test split of its own"),
        (TABLE, {"root": "/no/such/folder"}, "which dataset.root sets"),
        ("a.png,0.5\nb.png,1", {}, "0.5 in line 1 of list.csv"),
        ("a.png,cat,day\nb.png,dog,day", {}, "which column is the label"),
        ("a.png,m.png,cat\nb.png,n.png,dog", {}, "which column is the path"),
        ("a.png;x,b.png", {}, "could be separated by any of ',', ';'"),
        ("a.png\nb.png", {}, "gives no labels"),
        ("cat/a.png\ncat_test/b.png\ndog/c.png", {}, "label_column: none +# the folders 'cat', 'cat_test'"),
        ("path,label,label\na.png,1,2", {}, "two columns called 'label'"),
        ("1.png 0\n2.png 1", {"tree": shaded({"a": (1, 2), "b": (1, 2)})}, "could start in any of 'a', 'b'"),
    ],
)
def test_a_faulty_list_is_refused_with_the_cause(read, text, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **keys)


def saved(frame, form):
    if form == "write.csv":
        return frame.set_axis(map(str, range(1, len(frame) + 1))).to_csv(quoting=csv.QUOTE_ALL).replace(',""', ",NA")
    if form == "twice":
        return pd.read_csv(io.StringIO(frame.to_csv())).to_csv()
    return frame.to_csv(index=False, sep=";", lineterminator="\r\n")


FRAME = pd.read_csv(io.StringIO(TABLE))
FORMS = ["write.csv", "twice", "excel"]


@pytest.mark.parametrize("form", FORMS)
def test_a_gap_is_no_class_and_the_paths_keep_their_splits(read, form):
    frame = pd.concat([FRAME, pd.DataFrame({"path": ["train/cat/9.png"]})]).drop(columns="split")
    result = read(saved(frame, form), pets() | shaded({"train/cat": (9,)}))
    assert result.rows == PETS
    assert "1 unlabelled row" in result.notes and "Not used" not in result.notes


@pytest.mark.parametrize("word", ["NA", "None", "NULL", "?", "-", "--", "\N{EN DASH}"])
def test_a_word_that_could_be_a_gap_or_a_class_is_asked_about(read, word):
    text = TABLE.replace(",dog,", f",{word},")
    with pytest.raises(InputError, match=rf'missing_labels: \["{re.escape(word)}"\] .*\n.*missing_labels: \[\]'):
        read(text)
    assert read(text, missing_labels=()).manifest.class_names == sorted([word, "cat"])
    numbered = table("{split}/{name}/{shade}.png,{name}", "path,label").replace(",cat", ",0").replace(",dog", ",1")
    result = read(f"{numbered}\ntrain/cat/9.png,{word}", pets() | shaded({"train/cat": (9,)}))
    assert result.manifest.class_names == ["0", "1"] and "1 unlabelled row" in result.notes


def test_none_is_a_class_among_names_and_a_gap_among_numbers(read):
    text, tree = TABLE.replace(",dog,", ",none,"), pets() | shaded({"train/owl": (7,), "test/owl": (8,)})
    assert read(text).manifest.class_names == ["cat", "none"]
    numbered = text.replace(",cat,", ",0,") + "\ntrain/owl/7.png,1,train\ntest/owl/8.png,1,test"
    assert read(numbered, tree).manifest.class_names == ["0", "1"]
    assert read(numbered, tree, missing_labels=()).manifest.class_names == ["0", "1", "none"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}/{shade}",
        "a/{name}/{split}/{shade}",
        "seg_{split}/x/{shade}",
        "img/{split}_{shade}",
        "{split}2017/{shade}",
    ],
)
def test_splits_that_the_paths_show_are_kept_unless_a_key_pools_them(read, pattern):
    paths = table(f"{pattern}.png", "path").split()
    tree = {path: grey(shade) for shade, path in enumerate(paths[1:], 1)}
    text = table(f"{pattern}.png,{{name}}", "path,label")
    assert read(text, tree).rows == PETS
    assert read(text, tree, split_column="none").rows["train"] == [("cat", 1), ("cat", 2), ("dog", 3), ("dog", 4)]
    assert len(read(text, tree, split_column="none", test_share=0.7).rows["test"]) == 4
    if "{name}" in pattern:
        assert read("\n".join(paths), tree).rows == PETS


@pytest.mark.parametrize("line", ["{name}/{shade}.png,{name}", "{name}/{shade}.png,{name[1]}"])
def test_class_folders_called_train_and_test_are_no_splits(line):
    text = "\n".join(line.format(name=name, shade=shade) for name in ("train", "test", "bus") for shade in (1, 2))
    assert {split for _, _, split, _ in entries(f"path,label\n{text}")} == {"."}


@pytest.mark.parametrize("header", ["path,fold", "path,y", ",Unnamed: 0,file,patient", ""])
def test_the_only_column_left_is_not_taken_for_the_labels(read, header):
    counters = "{shade},{shade}," * ("Unnamed" in header)
    text = "\n".join(
        [
            header,
            *(
                f"{counters}{{split}}/{{name}}/{{shade}}.png,{shade % 2}".format(split=split, name=name, shade=shade)
                for split in PETS
                for name, shade in PETS[split]
            ),
        ]
    )
    with pytest.raises(InputError, match=r"(?s)train/cat/1.png \| 1.*label_column: none +# the folders 'cat', 'dog'"):
        read(text)
    assert read(text, label_column="none").rows == PETS
    assert read(text, label_column=header.rpartition(",")[2] or 2).manifest.class_names == ["0", "1"]


def test_the_images_tell_a_label_in_front_from_a_path_with_spaces():
    tree = ("a/1.png", "b/2.png", "Real World/a/1.png", "Real World/b/2.png")
    assert entries("cat a/1.png\ngreat tit b/2.png", tree) == [
        ("a/1.png", "cat", ".", None),
        ("b/2.png", "great tit", ".", None),
    ]
    assert [row[:2] for row in entries("Real World/a/1.png\nReal World/b/2.png", tree)] == [
        (tree[2], "a"),
        (tree[3], "b"),
    ]


def test_lists_as_rainbow_memory_and_coda_prompt_publish_them(store, tmp_path):
    tree = pets()
    for split, rows in PETS.items():
        paths, numbers = [f"{split}/{name}/{shade}.png" for name, shade in rows], [int(n == "dog") for n, _ in rows]
        records = [
            {"klass": n, "file_name": at, "label": y} for (n, _), at, y in zip(rows, paths, numbers, strict=True)
        ]
        tree[f"{split}.json"] = json.dumps(records).encode()
        lines = ["data:", *(f"- data/pets/{path}" for path in paths), "targets:", *(f"- {y}" for y in numbers)]
        tree[f"{split}.yaml"] = "\n".join(lines).encode()
    folder = write(tmp_path / "source", tree)
    expected = {split: [(str(int(name == "dog")), shade) for name, shade in rows] for split, rows in PETS.items()}
    for kind in ("json", "yaml"):
        assert prepare(store, "list", folder / f"train.{kind}", test_list=str(folder / f"test.{kind}")).rows == expected


def test_a_split_may_be_spelt_in_several_ways(read):
    text = TABLE.replace(",train\n", ",Train.\n", 1).replace(",train\n", ",ｔｒａｉｎ\n", 1)
    assert read(text).rows == PETS


def test_a_legacy_encoding_is_named_or_can_be(store, tmp_path):
    folder = write(tmp_path / "source", pets() | {"list.csv": TABLE.replace(",cat,", ",кот,").encode("cp1251")})
    assert "set dataset.encoding" in prepare(store, "list", folder / "list.csv").notes
    assert prepare(store, "list", folder / "list.csv", encoding="cp1251").manifest.class_names == ["dog", "кот"]


def test_the_keys_come_back_from_a_stored_run():
    keys = OwnList(name="list", source="/list.csv", missing_labels=("NA", -2))
    assert {OwnList.from_stored(json.loads(json.dumps(keys.values())))} == {keys}
