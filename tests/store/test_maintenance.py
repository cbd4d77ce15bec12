"""`clsweep runs`, `clsweep store`, and what `plan` says has changed."""

import csv
import io
import json
import os
import uuid

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import clsweep
from clsweep.errors import ClsweepError, InputError
from clsweep.learners.baselines.settings import LinearProbeSettings
from clsweep.maintenance.copy import StoreCopy
from clsweep.maintenance.inventory import Inventory
from clsweep.store.files import Store
from tests.store.lab import PROBE, command, faults, files, train


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        (["experiment=table"], 6),
        (["experiment = TAB*", "learner=simplecil"], 2),
        (["experiment=table", "learner.name=linear_probe", "train.lr=1e-4,0.01"], 4),
        (["experiment=table", "learner!=simplecil", "train.lr>=0.01", "seed==2"], 1),
        (["experiment=table", "train.clip_norm=none", "train.linear_probe=false"], 6),
        (["a_last>100"], 0),
    ],
    ids=str,
)
def test_runs_are_filtered_alike_in_every_format(lab, conditions, count):
    frame = clsweep.load_runs(*conditions, store=str(lab[0]))
    as_table, as_csv, as_json = (
        command("runs", *conditions, "--store", lab[0], "--format", kind) for kind in ("table", "csv", "json")
    )
    assert len(frame) == count
    assert [row["id"] for row in csv.DictReader(io.StringIO(as_csv))] == list(frame["id"])
    assert [row["a_last"] for row in json.loads(as_json)] == list(frame["a_last"])
    assert all(run_id in as_table for run_id in frame["id"])
    assert ",=fast" not in as_csv


def test_runs_are_sorted_and_cut_to_the_columns_asked_for(lab):
    rows = json.loads(
        command("runs", "--store", lab[0], "--sort", "a_auc", "--columns", "learner, a_auc", "--format=json")
    )
    assert list(rows[0]) == ["id", "learner.name", "a_auc"]
    assert rows[0]["a_auc"] > rows[-1]["a_auc"]
    assert rows == sorted(rows, key=lambda row: -row["a_auc"])


@pytest.mark.parametrize(
    ("condition", "cause"), [("mvp", "no condition"), ("train.lrr=1", "train.lr"), ("a_last>x", "number")]
)
def test_a_bad_condition_names_its_cause(lab, condition, cause):
    with pytest.raises(InputError, match=cause):
        command("runs", condition, "--store", lab[0])


def test_a_run_stored_before_a_key_existed_has_its_neutral_value(copied):
    for name in copied.names("results"):
        result = copied.read(f"results/{name}")
        del result["settings"]["train.eval_parts"]
        copied.write(f"results/{name}", result)
    assert set(clsweep.load_runs(store=str(copied))["train.eval_parts"]) == {1}


def test_du_accounts_for_every_byte(copied):
    inventory = Inventory(copied)
    on_disk = sum(path.stat().st_size for path in copied.local_path().rglob("*") if path.is_file())
    assert sum(each.size for each in inventory.by_folder()) == on_disk
    assert {each.label for each in inventory.by_experiment()} == {"table", "search"}
    assert "features" in command("store", "du", "--store", copied)


@settings(max_examples=25)
@given(data=st.data())
def test_verify_names_any_file_that_is_cut_short(lab, data):
    store = lab[0]
    path = data.draw(st.sampled_from(sorted(each for each in files(store) if each[-4:] != "yaml")))
    whole = store.read_bytes(path)
    store.write_bytes(path, whole[: data.draw(st.integers(0, len(whole) - 1))])
    try:
        assert [fault.path for fault in faults(store)] == [path]
    finally:
        store.write_bytes(path, whole)


@pytest.mark.parametrize("folder", ["histories", "models", "datasets"])
def test_verify_names_a_missing_file(copied, folder):
    assert "is sound" in command("store", "verify", "--store", copied)
    copied.remove(path := next(each for each in Inventory(copied).within(folder) if "manifest" not in each))
    assert [fault.path for fault in faults(copied)] == [path]
    with pytest.raises(ClsweepError, match="1 fault"):
        command("store", "verify", "--store", copied)


def test_gc_deletes_only_old_garbage_and_only_when_told(copied):
    needed, [done, *_] = files(copied), Inventory(copied).done
    litter = [
        f"models/{done}-0bad.safetensors",
        f"checkpoints/{done}/0",
        f"results/.{uuid.uuid4().hex}",
        "datasets/0/a",
    ]
    for path in (*litter, "notes/mine.txt"):
        copied.write_bytes(path, b"x")
    assert "nothing to delete" in command("store", "gc", "--delete", "--store", copied)
    for path in copied.local_path().rglob("*"):
        os.utime(path, (0, 0))
    assert "would free 4 bytes" in command("store", "gc", "--store", copied)
    assert files(copied).keys() == {*needed, *litter}
    command("store", "gc", "--delete", "--store", copied)
    assert files(copied) == needed
    command("store", "gc", "--delete", "--features", "--checkpoints", "--store", copied)
    assert files(copied).keys() == {path for path in needed if not path.startswith(("features", "checkpoints"))}
    assert copied.exists("notes/mine.txt")


@pytest.mark.parametrize("folder", ["results", "sweeps", "sources"])
def test_gc_goes_on_past_a_damaged_record_and_keeps_what_it_may_name(copied, folder):
    for path in Inventory(copied).within(folder):
        copied.write_bytes(path, b"{")
    copied.write_bytes("datasets/0/a", b"x")
    before = files(copied)
    copied.write_bytes(f"results/.{uuid.uuid4().hex}", b"x")
    for path in copied.local_path().rglob("*"):
        os.utime(path, (0, 0))
    command("store", "gc", "--delete", "--store", copied)
    assert files(copied) == before


def test_a_copy_reports_without_the_data_and_fetches_it_only_to_train(lab, tmp_path):
    (store, table, search), remote, laptop = lab, f"memory://{uuid.uuid4().hex}", Store(tmp_path / "laptop")
    command("store", "copy", store, remote, "--data")
    assert files(Store(remote)) == files(store)
    command("store", "copy", remote, laptop)
    assert "is sound" in command("store", "verify", "--store", laptop)
    for file in (table, search):
        assert command("report", file, "--store", laptop) == command("report", file, "--store", store)
    assert "in 0 files" in command("store", "copy", store, laptop)
    train(table, laptop)
    assert not list(laptop.local_path().rglob("*.parquet"))
    assert set(train(table, laptop, seeds=[3])["status"]) == {"done"}
    assert list(laptop.local_path().rglob("*.parquet"))


def test_a_copy_that_is_cut_short_is_sound_and_goes_on(lab, tmp_path):
    source, target = Inventory(lab[0]), Store(tmp_path / "target")

    def interrupt(done, _):
        if done == 5:
            raise KeyboardInterrupt

    while files(target) != files(source.store):
        try:
            StoreCopy(source, Inventory(target), True).run(interrupt)
        except KeyboardInterrupt:
            assert faults(target) == []
        else:
            break
    assert files(target) == files(source.store)


def test_a_copy_never_mixes_two_courses_of_a_search_or_replaces_a_result(lab, copied):
    decisions = sorted(path for path in files(copied) if "/decisions/" in path)
    copied.write(decisions[0], {"decisions": []})
    copied.remove(decisions[-1])
    copied.write(path := Inventory(copied).within("results")[0], copied.read(path) | {"seconds": 1234})
    before = files(copied)
    assert "tried other trials" in command("store", "copy", lab[0], copied)
    assert files(copied) == before
    with pytest.raises(InputError, match="within it"):
        command("store", "copy", copied, copied.local_path("inner"))


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("train.batch_size=4", "6 runs will be trained again: train.batch_size was 8 and is 4."),
        ("train.updates=2", "4 runs will be trained again: train.updates was 1 and is 2."),
        ("dataset.side=8", "6 runs will be trained again: dataset.side was 16 and is 8."),
        ("seeds=[3]", None),
    ],
)
def test_plan_says_what_changed(lab, override, said):
    lines = command("plan", lab[1], "--store", lab[0], "--set", override).splitlines()
    assert [line for line in lines if "trained again" in line] == [said] * bool(said)


def test_plan_says_why_a_search_starts_again(lab):
    assert "again" not in command("plan", lab[2], "--store", lab[0])
    said = command("plan", lab[2], "--store", lab[0], "--set", "train.updates=2")
    assert "The search starts again: train.updates was 1 and is 2." in said


def test_plan_says_when_a_release_or_the_files_changed(lab, copied, monkeypatch):
    monkeypatch.setattr(LinearProbeSettings, "revision", 99)
    said = "4 runs will be trained again: this release of clsweep corrects the results of linear_probe"
    assert said in command("plan", lab[1], "--store", copied)
    [name] = [each for each in copied.names("sources") if each.startswith("datasets")]
    copied.write(f"sources/{name}", copied.read(f"sources/{name}") | {"fingerprint": "other"})
    assert "6 runs will be trained again: the data set's files have changed" in command(
        "plan", lab[1], "--store", copied
    )


def test_plan_says_when_a_file_that_a_learner_starts_from_changed(world, tmp_path):
    prompts, store = tmp_path / "g.pt", world.store()
    torch.save(torch.zeros(1, 20, 32), prompts)
    misa = {"learner.name": "misa", "learner.g_prompts": str(prompts), "train.batch_size": 32}
    train(file := world.experiment(tmp_path / "e.yaml", PROBE, misa, seeds=[1]), store)
    torch.save(torch.ones(1, 20, 32), prompts)
    assert "trained again: the file in learner.g_prompts has changed." in command("plan", file, "--store", store)
