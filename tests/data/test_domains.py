"""Data with domains: what is stored, what is loaded, and the `domains` layout."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from clsweep.data.images import Images
from clsweep.data.manifest import Manifest
from clsweep.data.settings import OwnDomains, RotatedDigits
from clsweep.errors import InputError
from clsweep.store.files import Store
from tests.data.test_commands import command
from tests.data.trees import pets, prepare, renamed, shaded, write, zipped

MIXED = shaded(
    {
        "day2/train/cat": (1, 2),
        "day2/train/train": (3,),
        "day2/test/cat": (4,),
        "day10/cat": (11, 12, 13),
        "day10/train": (14, 15),
        "night/val/train": (20,),
        "rain/Training/cat": (30,),
    }
)


@pytest.mark.parametrize("wrapper", ["", "set/v1/"])
def test_each_domain_is_divided_as_its_own_folders_say(store, tmp_path, wrapper):
    source = tmp_path / "source.zip"
    source.write_bytes(zipped({wrapper + name: content for name, content in MIXED.items()}))
    result = prepare(store, "domains", source)
    assert result.domain_rows == {
        "train": [
            *[("day2", "cat", 1), ("day2", "cat", 2), ("day2", "train", 3)],
            *[("day10", "cat", 11), ("day10", "cat", 12), ("day10", "train", 14), ("rain", "cat", 30)],
        ],
        "test": [("day2", "cat", 4), ("night", "train", 20), ("day10", "cat", 13), ("day10", "train", 15)],
    }
    assert result.manifest.domain_names == ["day2", "day10", "night", "rain"]
    assert result.manifest.domain_counts == {
        "train": [[2, 1], [2, 1], [0, 0], [1, 0]],
        "test": [[1, 0], [1, 1], [0, 1], [0, 0]],
    }
    assert Manifest.read(store, result.manifest.fingerprint) == result.manifest
    assert not result.notes


def test_a_skipped_image_is_as_if_deleted(store, tmp_path):
    clean = prepare(store, "domains", write(tmp_path / "clean", MIXED))
    damaged = write(tmp_path / "damaged", MIXED | {"day10/cat/99.png": b"no", "fog/cat/1.png": b"no"})
    assert prepare(store, "domains", damaged, skip_unreadable=True).manifest == clean.manifest


def test_keys_name_the_splits_of_every_domain(store, tmp_path):
    tree = renamed(renamed(pets("a/") | pets("b/"), "train/", "gallery/"), "test/", "query/")
    source = write(tmp_path / "source", tree | shaded({"b/extra/cat": (9,)}))
    result = prepare(store, "domains", source, train_split="gallery", test_split="query")
    assert result.manifest.domain_counts == {"train": [[2, 2]] * 2, "test": [[1, 1]] * 2}
    assert "Left out: 'b/extra'" in result.notes
    cut = prepare(store, "domains", source, train_split="gallery", test_split="none")
    assert [shade for *_, shade in cut.domain_rows["test"]] == [2, 4, 2, 4]
    with pytest.raises(InputError, match=r"dataset\.train_split: gallery"):
        prepare(store, "domains", write(tmp_path / "unnamed", tree))
    assert prepare(store, "domains", tmp_path / "unnamed", train_split=".").manifest.class_names == ["gallery", "query"]
    with pytest.raises(InputError, match="names the split 'probe'"):
        prepare(store, "domains", source, train_split="gallery", test_split="query+probe")


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (pets(), "would have 'test', 'train'"),
        (shaded({"cat": (1, 2), "dog": (3, 4)}), "two domains or more, and would have none"),
        (pets("a/") | pets("b/") | shaded({"b/fox": (7,)}), "'b', 'fox', 'test', 'train' could be classes or splits"),
        (pets("a/") | shaded({"b/train": (7,), "b/test": (8,)}), "'b', 'test', 'train' could be classes or splits"),
        (
            pets("a/") | shaded({"b/test_1/cat": (7,), "b/test_2/cat": (8,)}),
            "'test_1', 'test_2' could be the test split",
        ),
        (pets("a/") | shaded({"b/test/fox": (7,)}), "train split has no image of 'fox'"),
    ],
)
def test_other_layouts_are_refused(store, tmp_path, tree, cause):
    with pytest.raises(InputError, match=cause):
        prepare(store, "domains", write(tmp_path / "source", tree))


def test_what_is_left_out_or_doubtful_is_noted(store, tmp_path):
    others = renamed(renamed(pets("b/"), "cat", "chat"), "dog", "chien") | shaded({"a/train": (7,), "misc": (8,)})
    notes = prepare(store, "domains", write(tmp_path / "source", pets("a/") | others)).notes
    assert "'a/train/7.png', 'misc/8.png'" in notes and "No class of 'a', 'b' is in another domain" in notes


def test_the_fingerprint_covers_the_domains(store, tmp_path):
    tree = shaded({"a/train/cat": (1, 2), "b/train/dog": (3,), "c/test/cat": (4,), "c/test/dog": (5,)})
    trees = [tree, renamed(tree, "b/", "bb/"), renamed(tree, "a/train/cat/2", "b/train/cat/2")]
    results = [prepare(store, "domains", write(tmp_path / str(at), tree)) for at, tree in enumerate(trees)]
    assert results[0].rows == results[1].rows == results[2].rows
    assert len({result.manifest.fingerprint for result in results}) == 3


def test_data_without_domains_stores_nothing_about_them(store, tmp_path):
    result = prepare(store, "folder", write(tmp_path / "source", pets()))
    assert "domain" not in json.dumps(store.read(f"datasets/{result.manifest.fingerprint}/manifest.json"))
    assert result.table("train").column_names == ["pixels", "label"]
    assert Images.load(store, result.manifest, OwnDomains(name="folder"), "train").domains_N is None


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    return prepare(Store(tmp_path_factory.mktemp("store")), "rotated_digits")


def test_rotated_digits_hold_each_digit_once(rotated):
    undo = [lambda x: x, lambda x: np.rot90(x, -1), lambda x: x[::-1, ::-1], lambda x: 255 - x]
    found = Counter(
        (name, undo[domain](image[..., 0]).tobytes())
        for split in ("train", "test")
        for name, domain, image in zip(
            rotated.classes(split), rotated.table(split)["domain"].to_pylist(), rotated.pixels(split), strict=True
        )
    )
    digits = load_digits()
    originals = np.rint(digits.images * 255 / 16).astype(np.uint8)
    assert found == Counter(
        (str(label), image.tobytes()) for label, image in zip(digits.target, originals, strict=True)
    )
    assert tuple(rotated.manifest.domain_names) == RotatedDigits.usual_domains
    assert min(np.min(counts) for counts in rotated.manifest.domain_counts.values()) >= 8


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.none() | st.integers(2, 10), st.none() | st.integers(1, 40), st.sampled_from(["train", "test"]))
def test_a_subset_is_the_first_images_of_each_class_in_each_domain(rotated, classes, limit, split):
    subset = RotatedDigits(name="rotated_digits", classes=classes, **{f"{split}_per_class": limit})
    stored = list(zip(*(rotated.table(split)[name].to_pylist() for name in ("domain", "label")), strict=True))
    seen, rows = Counter(), []
    for row, pair in enumerate(stored):
        seen[pair] += 1
        rows += [row] * (pair[1] < (classes or 10) and seen[pair] <= (limit or 999))
    images = Images.load(rotated.store, rotated.manifest, subset, split).to(torch.device("cpu"))
    assert list(zip(images.domains_N.tolist(), images.labels_N.tolist(), strict=True)) == [stored[row] for row in rows]
    assert np.array_equal(images.take(torch.arange(len(rows))).permute(0, 2, 3, 1), rotated.pixels(split)[rows])
    assert images.labels_N.bincount().tolist() == rotated.manifest.kept_counts(subset, split)


def test_the_estimate_of_a_subset_counts_every_domain(rotated):
    subset = RotatedDigits(name="rotated_digits", classes=3, train_per_class=5, test_per_class=2)
    kept = [rotated.manifest.kept_counts(subset, split) for split in ("train", "test")]
    classes, train, test = subset.usual_subset()
    assert kept == [[train] * classes, [test] * classes]


def test_data_show_prints_each_domain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = command("data", "show", "domains", "--source", write(tmp_path / "days", MIXED), "--set", "dataset.side=4")
    lines = [line.split() for line in shown.splitlines()]
    assert ["day10", "2", "3", "2"] in lines and ["night", "1", "0", "1"] in lines
    assert "test_share of their images: 'day10'" in " ".join(shown.split())
