"""One damaged file costs only its own run, and the remedy that is printed works."""

import json
import os

import pytest

import clsweep
from clsweep.errors import ClsweepError
from clsweep.maintenance.inventory import Inventory
from clsweep.store.files import Store
from clsweep.store.layout import run_of
from clsweep.store.results import Results
from clsweep.store.sweeps import sweep_key
from tests.store.lab import command, faults, files, follow, train

KINDS = [
    *("results/*", "histories/*", "models/*", "sweeps/*/*", "sources/datasets-*", "sources/backbones-*"),
    *("datasets/*/manifest.json", "datasets/*/test-*", "backbones/*/manifest.json", "backbones/*/*.safetensors"),
    *("features/*/train-*.safetensors", "searches/*/decisions/00000001.json"),
]


def scores(store):
    return dict(clsweep.load_runs("experiment=table", store=str(store))[["id", "a_last"]].values)


def cut_short(store, pattern):
    of_the_table = scores(store)
    paths = (path.relative_to(store.local_path()).as_posix() for path in sorted(store.local_path().glob(pattern)))
    path = next(each for each in paths if run_of(each) in of_the_table or pattern not in KINDS[:3])
    store.write_bytes(path, store.read_bytes(path)[:-9])
    return path


@pytest.mark.slow
@pytest.mark.parametrize("pattern", KINDS)
def test_the_store_goes_on_and_the_remedies_mend_it(lab, copied, pattern):
    before, path = Results(copied).results(Inventory(copied).done), cut_short(copied, pattern)
    lost = {run_of(path)} & before.keys()
    assert set(clsweep.load_runs(store=str(copied))["id"]) >= before.keys() - lost
    for upkeep in (["du"], ["gc", "--delete"]):
        command("store", *upkeep, "--store", copied)
    [fault] = faults(copied)
    assert fault.path == path
    with pytest.raises(ClsweepError, match="1 fault") as caught:
        command("store", "verify", "--store", copied)
    follow(str(caught.value))
    assert copied.exists(f"damaged/{path}")
    if "clsweep prepare FILE" in fault.message:
        command("prepare", lab.table, "--store", copied)
        assert copied.exists(path)
    assert set(train(lab.search if path.startswith("searches") else lab.table, copied)["status"]) <= {"done", "paused"}
    after = Results(copied).results(before)
    assert {key for key in before if after[key] != before[key]} == lost
    assert all(after[key]["metrics"] == before[key]["metrics"] for key in lost)
    assert "is sound" in command("store", "verify", "--store", copied)


@pytest.mark.parametrize("content", [b"", b'{"format": 1}', b'{"format": 1, "id": "another"}'])
def test_run_trains_a_run_with_a_damaged_result_again_and_no_other(lab, copied, content):
    expected, path = scores(copied), cut_short(copied, "results/*")
    copied.write_bytes(path, content)
    before = files(copied)
    assert "1 pending" in command("status", lab.table, "--store", copied)
    train(lab.table, copied)
    assert scores(copied) == expected
    assert [each for each in before if each.startswith("results") and copied.read_bytes(each) != before[each]] == [path]


@pytest.mark.parametrize("pattern", ["sources/*", "datasets/*/*.json", "backbones/*/manifest.json"])
@pytest.mark.parametrize("is_old", [False, True], ids=["a changed value", "an old record with a lost key"])
def test_a_record_of_the_data_that_still_parses_is_found_and_run_makes_it_again(lab, copied, pattern, is_old):
    before, paths = scores(copied), sorted(copied.local_path().glob(pattern))
    for path in paths:
        record = json.loads(path.read_text())
        key = next(key for key in ("mean", "side", "groups", "fingerprint") if key in record)
        if is_old:
            del record["crc32"], record[key]
        else:
            record[key] = {"mean": [0, 0, 0], "side": 9, "groups": [[["test", 0, 0, 0]]], "fingerprint": "0"}[key]
        path.write_text(json.dumps(record))
    assert [copied.local_path(fault.path) for fault in faults(copied)] == paths
    assert set(train(lab.table, copied)["status"]) == {"done"}
    assert (scores(copied), faults(copied)) == (before, [])


@pytest.mark.parametrize("folder", ["drivers", "failures", "live", "indexes", "experiments"])
def test_a_damaged_record_of_another_command_does_not_stop_run(lab, copied, folder):
    copied.write_bytes(f"{folder}/0123456789abcdef.json", b"{")
    copied.write_bytes(f"{folder}/1123456789abcdef.json", b'{"format": 1}')
    assert list(train(lab.table, copied, seeds=[3])["status"]) == ["done"] * 3


def test_a_changed_number_is_found_although_its_file_still_parses(copied):
    first, second = Results(copied).results(sorted(Inventory(copied).done)[:2]).values()
    copied.write(result := f"results/{first['id']}.json", first | {"metrics": first["metrics"] | {"a_last": 1.5}})
    record = copied.read(history := f"histories/{second['artifacts']}.json")
    record["evaluations"][-1]["correct"][0] += 1
    copied.write(history, record)
    assert {fault.path for fault in faults(copied)} == {result, history}
    with pytest.raises(ClsweepError, match="does not match its checksum"):
        Results(copied).histories([second])


def test_repair_leaves_a_newer_releases_record_alone(copied):
    copied.write_bytes(path := Inventory(copied).within("results")[0], b'{"format": 99}')
    assert "nothing to set aside" in command("store", "repair", "--store", copied)
    assert copied.exists(path)


def test_the_first_releases_store_is_sound(first_release):
    assert "is sound" in command("store", "verify", "--store", first_release)


@pytest.mark.parametrize("is_taken_up", [False, True])
def test_gc_frees_a_finished_searchs_checkpoints_at_once_and_no_others(lab, copied, is_taken_up):
    paused, report = copied.names("checkpoints")[0], command("report", lab.search, "--store", copied)
    under_way = {"0123456789abcdef", *[paused] * is_taken_up}
    for run_id in under_way:
        copied.write_bytes(path := f"checkpoints/{run_id}/9-0-0", b"x")
        os.utime(copied.local_path(path), (later := copied.modified(path) + 1, later))
    command("store", "gc", "--checkpoints", "--delete", "--store", copied)
    assert set(map(run_of, Inventory(copied).within("checkpoints"))) == under_way
    assert command("report", lab.search, "--store", copied) == report


@pytest.mark.parametrize("content", [b"{", b'{"format": 1}'])
def test_a_damaged_record_of_a_slurm_job_does_not_stop_status(lab, copied, content):
    before = command("status", lab.table, "--store", copied)
    copied.write_bytes(f"submissions/{sweep_key('table')}/7.json", content)
    assert command("status", lab.table, "--store", copied) == before


@pytest.mark.parametrize("pattern", ["results/*", "histories/*", "sweeps/*/*"])
def test_a_sound_record_under_anothers_name_is_neither_read_nor_copied(copied, tmp_path, pattern):
    first, second, *_ = sorted(copied.local_path().glob(pattern))
    first.write_bytes(second.read_bytes())
    path, target = first.relative_to(copied.local_path()).as_posix(), Store(tmp_path / "target")
    assert (copied.read(path), [fault.path for fault in faults(copied)]) == (None, [path])
    with pytest.raises(ClsweepError, match="The rest was copied"):
        command("store", "copy", copied, target)
    assert not target.exists(path)
