"""Stores from the first revision of the readers. The fingerprints and digests here are what that revision gave."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clsweep.data.settings import DATASETS
from clsweep.settings import digest
from clsweep.store.origins import Reading
from clsweep.store.sources import SourceRecord, superseded_fingerprints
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
    "unnamed files": (
        "parquet",
        {f"{name}.parquet": parquet([n, 9 + n], target=[10, 9]) for n, name in enumerate("abc")},
    ),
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
    "unnamed files": "49bac1deac64ea1d",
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


@pytest.mark.parametrize("happened", ["nothing", "a misreading", "an edit", "a loop"])
@pytest.mark.timeout(20)
def test_only_a_misreading_supersedes_a_fingerprint_and_that_outlasts_later_edits(store, tmp_path, happened):
    folder = write(tmp_path / "source", pets())
    source = DATASETS["folder"](name="folder", source=str(folder)).as_source()
    point_as_before(store, "datasets", source.origin, folder, "old")
    if happened == "an edit":
        write(folder, {"train/cat/9.png": grey(9)})
    for split in ("train", "test") * (happened == "a loop"):
        (folder / split / "data").symlink_to("..")
    superseded = {"old"} if happened == "a misreading" else set()
    for _ in range(2):  # the note outlasts `data prepare`
        SourceRecord.of("old" if happened == "nothing" else "new", Reading()).write(store, source)
        note = SourceRecord.read(store, "datasets", source.origin).correction
        assert (note is None) == (happened == "nothing")
        assert ("misread it. Runs on the old form, old," in (note or "")) == bool(superseded)
    SourceRecord.of("edited", Reading()).write(store, source)
    assert SourceRecord.read(store, "datasets", source.origin).correction is None
    assert superseded_fingerprints(store) == superseded


def test_what_the_second_revision_noted_is_superseded_unless_another_source_gives_it(store, tmp_path):
    old = "637b37a21c374125"
    note = f"It was prepared anew, as new, because an earlier clsweep misread it. Runs on the old form, {old}, have"
    store.write("sources/datasets-0.json", {"fingerprint": "new", "stamp": "", "revision": 2, "correction": note})
    assert superseded_fingerprints(store) == {old}
    prepare(store, "folder", write(tmp_path / "source", pets()))
    assert superseded_fingerprints(store) == set()
