"""List files and CSV files, as people save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.data.formats.entries import read_entries
from clsweep.data.io.files import File
from clsweep.data.manifest import Manifest
from clsweep.data.notes import Notes
from clsweep.data.settings import OwnList
from clsweep.errors import InputError
from tests.data.trees import PETS, grey, pets, prepare, shaded, write, zipped


def entries(content, **keys):
    content = content if isinstance(content, bytes) else content.encode()
    file = File(("list.csv",), len(content), lambda: io.BytesIO(content))
    return [entry[1:] for entry in read_entries(file, OwnList(name="list", **keys), Notes())]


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
WORDS = st.text("abé9 ,;|'#_-", min_size=1, max_size=6).map(lambda text: " ".join(f"x{text}z".split()))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(WORDS.map("{}.JPG".format), WORDS), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    header=st.sampled_from([None, ("path", "label"), ("File Name", "Class"), ("foto", "Art")]),
    order=st.sampled_from([1, -1]),
)
def test_any_dialect_gives_the_same_rows(rows, separator, quoting, ending, encoding, header, order):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows(row[::order] for row in [*filter(None, [header]), *rows])
    try:
        found = entries(text.getvalue().encode(encoding))
    except InputError as error:
        assert "could be separated by" in str(error) and not header and quoting == csv.QUOTE_MINIMAL
    else:
        assert [row[:2] for row in found] == rows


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


def test_keys_name_columns_by_heading_or_number():
    assert entries("a.jpg great tit\nb.jpg wren")[0][1] == "great tit"
    assert entries("a.jpg,great\N{NO-BREAK SPACE}tit")[0][1] == "great tit"
    keys = {"label_column": 2, "domain_column": "3", "split_column": 4}
    assert entries("a.jpg 1 day A\nb.jpg 2 night B", **keys)[1] == ("b.jpg", "2", "b", "night")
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
    assert "3 unlabelled rows, such as line 8 of list.csv" in result.notes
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
        ("", {}, "No line of list.csv names an image"),
        ("path,label", {}, "no rows"),
        (f"{TABLE}\ntrain/cat/1.png,dog,test", {}, "listed in line 2 of list.csv and in line 8"),
        (f"{TABLE}\na,b.png,dog,test", {}, "Line 8 of list.csv has 4 cells"),
        ("train/cat/1.png,1\nTotal,1", {}, "'Total' in line 2"),
        (f"{TABLE}\n,dog,test", {}, "no path in line 8"),
        (TABLE.replace("test/cat", '"test/cat'), {}, "Line 6 of list.csv"),
        (TABLE, {"label_column": "kind"}, "is 'kind', but list.csv has 'label', 'path', 'split'"),
        (TABLE, {"tested": "test/cat/5.png cat"}, "test split of its own"),
        (TABLE, {"root": "/no/such/folder"}, "which dataset.root sets"),
        ("a.png,0.5\nb.png,1", {}, "line 1 of list.csv is 0.5"),
        ("a.png,cat,day\nb.png,dog,day", {}, "'2', '3' in list.csv could be the label"),
        ("a.png,m.png,cat\nb.png,n.png,dog", {}, "could be the path"),
        ("x;y,a.png", {}, "could be separated by any of ',', ';'"),
        ("a.png\nb.png", {}, "gives no labels"),
        ("path,label,label\na.png,1,2", {}, "two columns called 'label'"),
        ("1.png 0\n2.png 1", {"tree": shaded({"a": (1, 2), "b": (1, 2)})}, "could start in any of 'a', 'b'"),
    ],
)
def test_a_faulty_list_is_refused_with_the_cause(read, text, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **keys)


@pytest.mark.parametrize(
    ("content", "cause"), [("a.png,x\né.png,y".encode("cp1252"), "Line 2 .* not UTF-8"), (zipped(pets()), "workbook")]
)
def test_what_is_not_unicode_text_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        entries(content)
