import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from clsweep.data import prepare as preparation
from clsweep.data.decode import images as decoding
from clsweep.data.images import Images
from clsweep.data.manifest import Manifest
from clsweep.data.prepare import prepare_dataset
from clsweep.data.raw import Rows
from clsweep.data.settings import DATASETS, ImageNetR, OwnFolder
from clsweep.errors import InputError, SettingError, StoreError
from clsweep.store.cache import cache_folder, sha256
from tests.data.trees import PETS, pets, png, prepare, tarred, write


def test_digits_keep_every_image_and_test_on_a_fifth_of_each_class(store):
    prepared, digits = prepare(store, "digits"), load_digits()
    assert prepared.manifest.counts["test"] == (np.bincount(digits.target) // 5).tolist()
    stored = [
        (int(name), image.tobytes())
        for split in ("train", "test")
        for name, image in zip(prepared.classes(split), prepared.pixels(split), strict=True)
    ]
    expected = np.rint(digits.images * 255 / 16).astype(np.uint8)[..., None].repeat(3, axis=-1)
    assert sorted(stored) == sorted(zip(digits.target.tolist(), map(np.ndarray.tobytes, expected), strict=True))
    # Run ids hang on this: it changes only if the hash, the split or the scaling does.
    assert prepared.manifest.fingerprint == "fb5489380b5c2d8f"


@given(st.lists(st.sampled_from("abc"), max_size=200), st.integers(1, 99))
def test_holding_out_gives_each_class_its_share_and_loses_nothing(classes, percent):
    train, test = Rows.of([(name, row) for row, name in enumerate(classes)]).hold_out(percent / 100)
    assert sorted([*train.pictures(), *test.pictures()]) == list(range(len(classes)))
    for rows in (train, test):
        assert rows.classes == [classes[row] for row in rows.pictures()]
    for name in set(classes):
        assert test.classes.count(name) == max(1, classes.count(name) * percent // 100)


def test_shard_sizes_change_neither_the_rows_nor_the_fingerprint(store, tmp_path, monkeypatch):
    source = write(tmp_path / "pets", pets())
    whole = prepare(store, "folder", source).manifest
    monkeypatch.setattr(preparation, "GROUP_BYTES", 1)
    monkeypatch.setattr(preparation, "GROUPS_PER_SHARD", 3)
    prepared = prepare(store, "folder", source)
    assert [shard.rows for shard in prepared.manifest.shards["train"]] == [3, 1]
    assert (prepared.rows, prepared.manifest.fingerprint) == (PETS, whole.fingerprint)
    images = Images.load(store, prepared.manifest, OwnFolder(name="folder"), "train")
    assert (images.labels_N.tolist(), images.pixels[:, 0, 0, 0].tolist()) == ([0, 0, 1, 1], [1, 2, 3, 4])


def test_the_fingerprint_follows_pixels_labels_splits_and_class_names(store, tmp_path):
    def renamed(old, new):
        return {name.replace(old, new): content for name, content in pets().items()}

    trees = [
        pets(),
        pets() | {"test/dog/6.png": png(7)},
        renamed("cat/2", "dog/2"),
        renamed("train/dog/4", "test/cat/4"),
        renamed("dog", "fox"),
        renamed(".png", ".PNG"),
    ]
    *distinct, same = (
        prepare(store, "folder", write(tmp_path / str(number), tree)).manifest.fingerprint
        for number, tree in enumerate(trees)
    )
    assert len(set(distinct)) == len(distinct)
    assert same == distinct[0]


def test_preparing_again_mends_a_damaged_shard(store, tmp_path):
    settings = OwnFolder(name="folder", source=str(write(tmp_path / "pets", pets())), side=4)
    manifest = prepare_dataset(store, settings)
    shard = manifest.shards["train"][0]
    store.write_bytes(manifest.path_of(shard), b"damaged")
    assert prepare_dataset(store, settings) == manifest == Manifest.find(store, settings)
    assert sha256(store.local_path(manifest.path_of(shard))) == shard.sha256


def test_a_failure_leaves_nothing_in_the_store_or_the_cache(store, tmp_path):
    write(tmp_path, {"pets.tgz": tarred(pets() | {"test/dog/6.png": b"no image"}, "gz")})
    with pytest.raises(InputError):
        prepare(store, "folder", tmp_path / "pets.tgz")
    assert store.names("") == []
    assert not list(cache_folder().glob(".prepare-*"))


def test_a_cache_that_cannot_be_written_is_named(store, tmp_path, monkeypatch):
    monkeypatch.setenv("CLSWEEP_CACHE", str(write(tmp_path, {"file": b""}) / "file" / "cache"))
    with pytest.raises(StoreError, match="CLSWEEP_CACHE"):
        prepare(store, "digits")


def test_the_source_is_only_read(store, tmp_path):
    source = write(tmp_path / "source", {**pets("pets/"), "pets.tgz": tarred(pets(), "gz")})

    def state():
        return {path: path.stat().st_mtime_ns for path in (source, *source.rglob("*"))}

    before = state()
    prepare(store, "folder", source / "pets")
    prepare(store, "folder", source / "pets.tgz")
    assert state() == before


def test_progress_reaches_each_total(store, tmp_path):
    calls = []
    settings = OwnFolder(name="folder", source=str(write(tmp_path / "pets", pets())), side=4)
    prepare_dataset(store, settings, lambda *call: calls.append(call))
    assert {what: (done, total) for what, done, total in calls} == {
        "Reading training images": (4, 4),
        "Reading test images": (2, 2),
        "Storing shards": (2, 2),
    }


def test_memory_does_not_grow_with_the_data_set(store, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    monkeypatch.setattr(preparation, "GROUP_BYTES", 1 << 20)
    source = write(tmp_path / "many", {f"{row % 2}/{row}.png": png(row // 4) for row in range(800)})
    tracemalloc.start()
    try:
        prepare(store, "folder", source, side=128)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 800 * 128 * 128 * 3 / 4


def test_images_are_read_at_the_same_time_and_come_out_in_order(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    last_was_read = threading.Event()

    class Picture:
        place = "somewhere"

        def __init__(self, shade):
            self.shade = shade

        def read(self):
            if self.shade == 39:
                last_was_read.set()
            assert self.shade > 0 or last_was_read.wait(10)
            return png(self.shade)

    assert [image.pixels[0, 0, 0] for image in decoding.decode_all(map(Picture, range(40)), 2, {})] == list(range(40))


@pytest.mark.parametrize(
    ("name", "keys", "wrong"),
    [
        ("folder", {}, "source"),
        ("parquet", {}, "source"),
        ("cifar10", {"source": ""}, "source"),
        ("digits", {"source": "/data"}, "source"),
        ("imagenet_r", {"split": "lists"}, "train_list"),
        ("imagenet_r", {"train_list": "/a"}, "test_list"),
        ("imagenet_r", {"split": "si_blurry", "test_list": "/a"}, "test_list"),
        ("imagenet_r", {"split": "folders"}, "source"),
    ],
)
def test_missing_and_contradictory_keys_are_named(name, keys, wrong):
    with pytest.raises(SettingError) as caught:
        DATASETS[name](name=name, **keys).check()
    assert caught.value.key == f"dataset.{wrong}"


def test_only_the_name_and_the_subset_enter_a_run_id():
    settings = ImageNetR(name="imagenet_r", source="/a", train_list="/b", test_list="/c", classes=5)
    assert set(settings.effective()) == {"name", "classes", "train_per_class", "test_per_class"}


def test_settings_import_nothing_heavy_and_preparation_imports_no_torch():
    script = """
import sys
import clsweep.data.manifest
assert not {"numpy", "pyarrow", "PIL"} & set(sys.modules)
import clsweep.data.prepare
assert not {"torch", "sklearn", "pydantic", "rich", "typer"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
