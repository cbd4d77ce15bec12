"""Stores from the first revision of the readers. The fingerprints and digests here are what that revision gave."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DATASETS, OwnFolder
from clsweep.settings import digest
from clsweep.store import sources
from clsweep.store.sources import Source
from tests.data.trees import encoded, grey, parquet, pets, prepare, renamed, write

RAMP = np.linspace(0, 1, 16).reshape(4, 4)


def classes(pattern, names="abc"):
    return {pattern.format(name=name, n=n): grey(n + 10 * ord(name[0]) % 100) for name in names for n in range(6)}


def deep(values):
    files = {n: encoded(Image.fromarray((values / n).astype(values.dtype)), "TIFF") for n in (1, 40)}
    return {f"{name}/{n}.tif": file for name in "ab" for n, file in files.items()}


READ_RIGHTLY = {
    "splits": ("folder", pets("pets/") | {"README.txt": b"", "pets/cover.png": grey(9)}),
    "three splits": ("folder", pets() | renamed(pets(), "train/", "val/") | renamed(pets(), "train/", "extra/")),
    "unlabelled test": ("folder", renamed(pets(), "test/", "valid/") | {"test/images/9.png": grey(9)}),
    "subfolders": ("folder", classes("{name}/{n}.png") | classes("{name}/in/{n}.png") | classes("{name}/out/{n}.png")),
    "classes like splits": ("folder", classes("{name}/{n}.png", ["train", "bus", "test_tube"])),
    "16 bits": ("folder", deep((RAMP * 65535).astype("u2"))),
    "floats": ("folder", deep(RAMP.astype("f4"))),
    "hub": (
        "parquet",
        {
            "data/train-00000-of-00002.parquet": parquet([1, 2], ["z", "y"], label=[1, 0]),
            "data/train-00001-of-00002.parquet": parquet([3], ["z", "y"], label=[1]),
            "data/validation-00000-of-00001.parquet": parquet([4, 5], ["z", "y"], label=[0, 1]),
            "data/test-00000-of-00001.parquet": parquet([6], ["z", "y"], label=[-1]),
        },
    ),
    "unnamed files": ("parquet", {f"{name}.parquet": parquet([n, 9], y=[10, 9]) for n, name in enumerate("abc")}),
    "plus and minus one": ("parquet", {"all.parquet": parquet(range(4), label=[1, -1] * 2, split=["train"] * 4)}),
}
FINGERPRINTS = {
    "splits": "637b37a21c374125",
    "three splits": "637b37a21c374125",
    "unlabelled test": "637b37a21c374125",
    "subfolders": "39f93258896a416e",
    "classes like splits": "646c18f57ba1cccd",
    "16 bits": "617e97e4b6b00d97",
    "floats": "617e97e4b6b00d97",
    "hub": "dae95ef3501d7387",
    "unnamed files": "af29533edeaec8c0",
    "plus and minus one": "ee6e5d0e4fa9c870",
}
ORIGINS = {
    "cifar100": "d2673e8098b939aa",
    "cifar10": "c4221bee4be5fecb",
    "tiny_imagenet": "ca1e57e2b9faaf80",
    "imagenet_r": "bc2f2ea456760ee8",
    "folder": "2b90e6a0aa5cf326",
    "parquet": "6129bb4b55fd059a",
}


@pytest.mark.parametrize("layout", READ_RIGHTLY)
def test_a_source_that_was_read_rightly_keeps_its_fingerprint(store, tmp_path, layout):
    name, tree = READ_RIGHTLY[layout]
    assert prepare(store, name, write(tmp_path / "source", tree)).manifest.fingerprint == FINGERPRINTS[layout]


@pytest.mark.parametrize("name", ORIGINS)
def test_newer_keys_at_their_defaults_change_no_pointer_and_no_id(name):
    settings = DATASETS[name](name=name, source="/data")
    assert digest(settings.origin()) == ORIGINS[name]
    skipping = replace(settings, skip_unreadable=True)
    assert digest(skipping.origin()) != ORIGINS[name]
    assert (
        set(settings.effective())
        == set(skipping.effective())
        == {"name", "classes", "train_per_class", "test_per_class"}
    )


def point_as_before(store, kind, origin, source, fingerprint):
    """Write a pointer as the first revision did."""
    files = sorted(Path(folder, name) for folder, _, names in os.walk(source, followlinks=True) for name in names)
    stamp = digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    store.write(f"sources/{kind}-{digest(origin)}.json", {"fingerprint": fingerprint, "stamp": stamp})


@pytest.mark.parametrize("kind", ["datasets", "backbones"])
@pytest.mark.parametrize("was_misread", [False, True])
def test_an_earlier_pointer_serves_until_its_source_is_read_again(store, tmp_path, kind, was_misread):
    location = str(write(tmp_path / "source", {"README.txt": b"", "a/1.png": b"", "model.safetensors": b""}))
    source, old, new = Source(store, kind, "origin", location), {"fingerprint": "old"}, {"fingerprint": "new"}
    store.write(f"{kind}/old/manifest.json", old)
    point_as_before(store, kind, "origin", location, "old")
    assert sources.find_manifest(store, kind, "origin", location) == old
    assert source.awaits_a_check
    for _ in range(2):  # the note outlasts `data prepare`
        sources.publish_manifest(store, kind, "origin", location, new if was_misread else old)
        assert not source.awaits_a_check
        assert ["misread it. Runs on the old form, old," in note for note in source.notes()] == [True] * was_misread
    assert sources.read_manifest(store, kind, "old") == old
    sources.publish_manifest(store, kind, "origin", location, {"fingerprint": "edited"})
    assert source.notes() == []


@pytest.mark.parametrize(("location", "note"), [(None, ""), ("/gone/away", "has gone"), ("s3://a/b", "data prepare")])
def test_an_earlier_store_is_enough_where_the_source_is_not_at_hand(store, tmp_path, location, note):
    manifest = prepare(store, "folder", write(tmp_path / "source", pets())).manifest
    first_keys = {"name", "fingerprint", "side", "class_names", "counts", "shards"}
    assert set(store.read(f"datasets/{manifest.fingerprint}/manifest.json")) == first_keys
    settings = OwnFolder(name="folder", source=location)
    point_as_before(store, "datasets", settings.origin(), tmp_path / "source", manifest.fingerprint)
    shutil.rmtree(tmp_path / "source")
    source = Source(store, "datasets", settings.origin(), location)
    assert (Manifest.find(store, settings), source.awaits_a_check) == (manifest, False)
    assert [note in each for each in source.notes()] == [True] * bool(note)


@pytest.mark.timeout(20)
def test_loops_made_since_an_earlier_pointer_end(store, tmp_path):
    source = write(tmp_path / "source", pets())
    settings = OwnFolder(name="folder", source=str(source), side=4)
    point_as_before(store, "datasets", settings.origin(), source, prepare(store, "folder", source).manifest.fingerprint)
    for split in ("train", "test"):
        (source / split / "data").symlink_to("..")
    assert Manifest.find(store, settings) is None
