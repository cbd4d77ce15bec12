"""Runs on data that a4b0bcc misread are superseded, and runs on data that has been edited since are not."""

from pathlib import Path

import pytest

from clsweep.data.settings import DATASETS
from clsweep.settings import digest
from clsweep.store.origins import Reading
from clsweep.store.sources import SourceRecord, superseded_fingerprints
from tests.data.trees import pets, write


def stamp_of(*files: Path) -> str:
    return digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)])


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("kind", ["folder", "parquet", "list", "two lists and a root"])
def test_a_new_fingerprint_supersedes_the_old_only_if_the_files_are_the_same(store, tmp_path, kind, is_edited):
    data = write(tmp_path / "data", pets() | {"a.csv": b"a", "b.csv": b"b", "all.parquet": b"c"})
    images, first, second, table = list(data.rglob("*.png")), data / "a.csv", data / "b.csv", data / "all.parquet"
    name, keys, stamp = {
        "folder": ("folder", {"source": data}, stamp_of(table, *images)),
        "parquet": ("parquet", {"source": table}, stamp_of(table)),
        "list": ("list", {"source": first}, digest([stamp_of(first), stamp_of(*images)])),
        "two lists and a root": (
            "list",
            {"source": first, "test_list": second, "root": data / "test"},
            digest([stamp_of(first), stamp_of(second), stamp_of(*data.glob("test/*/*.png"))]),
        ),
    }[kind]
    source = DATASETS[name](name=name, **{key: str(path) for key, path in keys.items()}).as_source()
    store.write(f"sources/datasets-{digest(source.origin)}.json", {"fingerprint": "old", "stamp": stamp, "revision": 2})
    if is_edited:
        write(data, {"a.csv": b"longer", "all.parquet": b"longer"})
    SourceRecord.of("new", Reading()).write(store, source)
    assert superseded_fingerprints(store) == (set() if is_edited else {"old"})
