"""A record is read as it was written, or not at all."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.errors import ClsweepError
from clsweep.store.files import Store
from clsweep.store.records import NewerFormat, decode, encode
from tests.store.lab import command, faults

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.dictionaries(st.sampled_from("abcé"), VALUES))
def test_a_record_comes_back_however_it_is_laid_out(record):
    content = encode("a.json", record)
    assert decode("a.json", content) == decode("a.json", json.dumps(json.loads(content), indent=2).encode()) == record


def test_no_flipped_bit_changes_a_value():
    record = {"seed": 12, "metrics": {"a_last": 57.25, "gap": None}, "names": ["cat", "dog"]}
    content = encode("a.json", record)
    for bit in range(8 * len(content)):
        flipped = (int.from_bytes(content) ^ (1 << bit)).to_bytes(len(content))
        try:
            read = decode("a.json", flipped)
        except NewerFormat:
            continue
        assert read is None or read.items() >= record.items()


@pytest.mark.parametrize("kind", ["datasets", "backbones"])
def test_an_old_manifest_with_any_key_lost_is_found(first_release, kind):
    path = f"{kind}/{first_release.names(kind)[0]}/manifest.json"
    record = json.loads(first_release.read_bytes(path))
    assert decode(path, json.dumps(record).encode())
    for key in record:
        assert decode(path, json.dumps({other: record[other] for other in record if other != key}).encode()) is None


def test_a_copy_writes_nothing_outside_its_target(copied, tmp_path):
    manifest = copied.read(path := f"datasets/{copied.names('datasets')[0]}/manifest.json")
    shard = manifest["shards"]["train"][0]
    copied.local_path(path).with_name(shard["file"]).rename(tmp_path / "outside")
    shard["file"] = "../../../outside"
    copied.write(path, manifest)
    with pytest.raises(ClsweepError, match="no file of the store"):
        command("store", "copy", copied, Store(tmp_path / "mine/store"), "--data")
    assert not (tmp_path / "mine/outside").exists()
    assert [fault.path for fault in faults(copied)] == [path]
