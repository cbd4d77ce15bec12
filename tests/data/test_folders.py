"""The user's own class folders, loose or in an archive."""

import unicodedata

import pytest

from clsweep.data.io import files
from clsweep.errors import InputError
from tests.data.trees import PETS, pets, png, prepare, renamed, tarred, write, zipped

JUNK = dict.fromkeys(
    [
        ".DS_Store",
        "README.txt",
        "__MACOSX/train/cat/1.png",
        "train/.ipynb_checkpoints/1.png",
        "train/cat/._1.png",
        "train/cat/Thumbs.db",
        "train/notes/todo.txt",
        "preview.png",
    ],
    b"junk",
)
PACKERS = {
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda tree: tarred(tree, "gz"),
    "tar.bz2": lambda tree: tarred(tree, "bz2"),
    "tar.xz": lambda tree: tarred(tree, "xz"),
}


@pytest.fixture
def prepared(store, tmp_path):
    return lambda tree, **keys: prepare(store, "folder", write(tmp_path / "my [own] pets", tree), **keys)


@pytest.fixture
def unpacked(store, tmp_path):
    return lambda content: prepare(store, "folder", write(tmp_path / "in", {"archive": content}) / "archive")


LAYOUTS = {
    "plain": pets(),
    "junk": pets() | JUNK,
    "wrapped": pets("data/pets/"),
    "val": renamed(pets(), "test/", "val/"),
    "upper case": renamed(renamed(pets(), "train/", "Train/"), ".png", ".PNG"),
    "nested": renamed(pets(), "cat/", "cat/2024/may/"),
    "test before val": pets() | {"val/cat/9.png": png(9), "val/dog/9.png": png(9)},
    "unlabelled test": renamed(pets(), "test/", "valid/") | {"test/images/9.png": png(9)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_rows(prepared, layout):
    assert prepared(LAYOUTS[layout]).rows == PETS


@pytest.mark.parametrize("kind", PACKERS)
def test_archives_are_known_by_their_content(unpacked, kind):
    assert unpacked(PACKERS[kind](pets("./pets/") | {f"pets/{name}": b"junk" for name in JUNK})).rows == PETS


@pytest.mark.parametrize("prefix", ["", "train/"])
def test_without_a_test_set_each_class_gives_its_share(prepared, prefix):
    """One class is called train, as in CIFAR-100."""
    tree = {f"{prefix}{name}/{shade}.png": png(shade) for name in ("bus", "train") for shade in range(4)}
    assert prepared(tree, test_share=0.5).rows == {
        "train": [("bus", 0), ("bus", 2), ("train", 0), ("train", 2)],
        "test": [("bus", 1), ("bus", 3), ("train", 1), ("train", 3)],
    }


def test_both_spellings_of_an_accent_are_one_class(prepared):
    name = "crème brûlée"
    tree = renamed(renamed(pets(), "train/cat", f"train/{unicodedata.normalize('NFD', name)}"), "cat", name)
    assert prepared(tree).manifest.class_names == [name, "dog"]


def test_a_zip_from_macos_keeps_its_accents(unpacked):
    """Its names are UTF-8, without the flag that says so."""
    archive = zipped(renamed(pets(), "cat", "caf???")).replace(b"caf???", "cafe\N{COMBINING ACUTE ACCENT}".encode())
    assert unpacked(archive).manifest.class_names == ["café", "dog"]


def test_links_are_followed_but_not_in_circles(store, tmp_path):
    real, source = write(tmp_path / "real", pets()), tmp_path / "linked"
    source.mkdir()
    for split in ("train", "test"):
        (source / split).symlink_to(real / split)
    (real / "train/cat/loop").symlink_to(source)
    assert prepare(store, "folder", source).rows == PETS
    (real / "train/cat/gone.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"train/cat/gone\.png: there is no such file"):
        prepare(store, "folder", source)


WRONG = {
    "test split has no image of 'fox'": pets() | {"train/fox/1.png": png(1)},
    "train split has no image of 'fox'": pets() | {"test/fox/1.png": png(1)},
    "train split has no image of 'lonely'": {"a/1.png": png(1), "a/2.png": png(2), "lonely/1.png": png(1)},
    "image train/dog/bad.jpg": pets() | {"train/dog/bad.jpg": b"<html>"},
    "image train/dog/phone.HEIC": pets() | {"train/dog/phone.HEIC": b"\0\0\0\x18ftypheic"},
    "two classes or more": {"cat/1.png": png(1), "cat/2.png": png(2)},
    "no images in class folders": {"1.png": png(1)},
    "dataset.name to parquet": {"train.parquet": b""},
    "To read an archive.*'pets.zip'": {"pets.zip": zipped(pets())},
    "which are classes and which are splits": {"train/1.png": png(1), "test/2.png": png(2)},
    "dataset.layout: split/class": renamed(pets(), "test/", "mine/"),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_tree_is_explained(prepared, cause):
    with pytest.raises(InputError, match=rf"(?s)^dataset\.source .*pets: .*{cause}"):
        prepared(WRONG[cause])


def test_a_missing_source_is_named(store, tmp_path):
    with pytest.raises(InputError, match=r"dataset\.source .*nowhere: .*no such file"):
        prepare(store, "folder", tmp_path / "nowhere")


@pytest.mark.parametrize("kind", PACKERS)
def test_a_truncated_archive_is_refused(unpacked, kind):
    archive = PACKERS[kind](pets()).rstrip(b"\0")
    with pytest.raises(InputError, match="Cannot read"):
        unpacked(archive[:-30])


def test_a_tar_that_ends_between_two_files_is_refused(unpacked):
    with pytest.raises(InputError, match="cut short"):
        unpacked(tarred(pets())[: 5 * 1024])


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>"])
def test_a_file_of_another_kind_is_refused(unpacked, content):
    with pytest.raises(InputError, match="not a folder, a zip or tar archive"):
        unpacked(content)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_entry_that_climbs_out_is_refused(unpacked, pack, tmp_path):
    with pytest.raises(InputError, match="points outside"):
        unpacked(pack(pets() | {f"{'../' * 20}{tmp_path}/escaped.png": png(1)}))
    assert not (tmp_path / "escaped.png").exists()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_absolute_entries_are_read_and_never_written(unpacked, pack, tmp_path):
    assert unpacked(pack(pets(f"{tmp_path}/target/"))).rows == PETS
    assert not (tmp_path / "target").exists()


def test_a_link_in_an_archive_reaches_only_the_archive(unpacked, tmp_path):
    assert unpacked(tarred(pets() | {"test/dog/6.png": "../../train/dog/3.png"})).rows["test"][-1] == ("dog", 3)
    outside = write(tmp_path, {"private.png": png(9)}) / "private.png"
    with pytest.raises(InputError, match=r"Cannot read test/dog/6\.png"):
        unpacked(tarred(pets() | {"test/dog/6.png": str(outside)}))


def test_a_huge_file_is_refused_unread(unpacked, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"test/dog/6\.png has 2 MiB; the limit is 1 MiB"):
        unpacked(zipped(pets() | {"test/dog/6.png": bytes(2 << 20)}))
