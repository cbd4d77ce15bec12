"""A copy is whole at every moment, whatever happens to its source."""

from dataclasses import replace

import pytest

from clsweep.errors import ClsweepError
from clsweep.maintenance.inventory import Inventory
from clsweep.store.files import Store
from clsweep.store.results import Results, history_path, model_path
from tests.store.lab import command, faults, files, follow


@pytest.fixture
def target(tmp_path):
    return Store(tmp_path / "target")


def take_out(store):
    """A finished run, as `finish` takes it."""
    results = Results(store)
    result = results.find(min(results.outcomes().done))
    run = result, *results.histories([result]), results.model(result)
    results.forget([result["id"]])
    return run


def test_a_run_that_finishes_between_any_two_listings_arrives_whole_or_not_at_all(copied, target, monkeypatch):
    command("store", "copy", copied, target)
    sizes = Store.sizes
    for folder in ("sweeps", "histories", "models", "results", "datasets"):
        run, _ = take_out(copied), take_out(target)

        def finishing(store, listed, folder=folder, run=run):
            found = sizes(store, listed)
            if (str(store), listed) == (str(copied), folder):
                Results(copied).finish(*run)
            return found

        with monkeypatch.context() as patch:
            patch.setattr(Store, "sizes", finishing)
            command("store", "copy", copied, target)
        assert faults(target) == []
        command("store", "copy", copied, target)
        assert Inventory(target).done == Inventory(copied).done


def test_a_result_that_is_replaced_while_it_is_read_arrives_with_its_own_files(copied, target, monkeypatch):
    model, replaced = Results.model, []

    def replacing(results, result):
        if result["id"] == min(Inventory(copied).done) and not replaced:
            replaced.append(result)
            _, history, content = take_out(copied)
            later = [replace(each, time=each.time + 1) for each in history.evaluations]
            results.finish(result, replace(history, evaluations=later), content)
        return model(results, result)

    monkeypatch.setattr(Results, "model", replacing)
    command("store", "copy", copied, target)
    assert Results(target).find(replaced[0]["id"]) == Results(copied).find(replaced[0]["id"]) != replaced[0]
    assert faults(target) == []


def test_another_copy_mends_results_that_lack_their_files(lab, target):
    command("store", "copy", lab.store, target)
    whole, (first, second, *_) = files(target), Inventory(target).results.values()
    target.remove(history_path(first))
    target.write_bytes(model_path(second), b"cut")
    command("store", "copy", lab.store, target)
    assert files(target) == whole


def test_damage_is_left_behind_and_said_and_the_rest_is_copied(copied, target):
    first, *others = Inventory(copied).results.values()
    copied.write_bytes(model_path(first), b"cut")
    with pytest.raises(ClsweepError, match=first["artifacts"]) as caught:
        command("store", "copy", copied, target)
    assert Inventory(target).done == {each["id"] for each in others}
    assert faults(target) == []
    follow(str(caught.value))
    command("store", "copy", copied, target)


def test_a_copy_brings_back_a_shard_that_was_set_aside(lab, copied):
    shard = next(path for path in files(copied) if path.endswith(".parquet"))
    copied.write_bytes(shard, b"cut")
    command("store", "repair", "--store", copied)
    command("store", "copy", lab.store, copied, "--data")
    assert faults(copied) == []
    assert copied.read_bytes(shard) == lab.store.read_bytes(shard)


def test_a_commands_record_is_replaced_only_by_a_later_one(copied, target):
    path = "commands/0123456789abcdef/0123456789abcdef.json"
    record = {"sweep": "s", "title": "t", "started": 1, "run_lists": [], "runs": {}}
    for updated, state, standing in ((2, "running", "running"), (3, "failed", "failed"), (1, "running", "failed")):
        copied.write(path, record | {"updated": updated, "state": state})
        command("store", "copy", copied, target)
        assert target.read(path)["state"] == standing
