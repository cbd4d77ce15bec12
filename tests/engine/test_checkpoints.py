import errno
import json
import pickle
import uuid
from itertools import count
from unittest.mock import patch

import pytest
from fsspec.implementations.local import LocalFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.engine import history_log
from clsweep.engine.checkpoints import latest_checkpoint
from clsweep.errors import StoreError
from clsweep.history import Evaluation, History
from clsweep.maintenance.inventory import Inventory
from clsweep.maintenance.verify import verify
from clsweep.store.files import Store
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE


class Killed(BaseException):
    pass


def kill(world, runs, store, at_step):
    steps = count(1)

    def notice():
        if next(steps) == at_step:
            raise Killed
        return True

    with pytest.raises(Killed):
        world.train(*runs, store=store, preempted=notice)


@pytest.fixture(scope="module")
def run(world):
    return world.run(ONLINE, {"train.buffer": 10, "train.updates": 1})


@pytest.fixture(scope="module")
def unbroken(world, run):
    return world.train(run)


@pytest.mark.parametrize("tear", [lambda content: content[:-7], lambda content: b"", lambda c: c[:-1] + b"\x55"])
def test_a_torn_checkpoint_falls_back_to_the_one_before(world, run, unbroken, tear):
    store = world.store()
    kill(world, [run], store, at_step=7)
    newest = latest_checkpoint(store, run.id)
    files = list(store.local_path(f"checkpoints/{run.id}").iterdir())
    assert len(files) == 2
    [file] = (file for file in files if file.name.startswith("{}-{}-{}.".format(*newest.position)))
    file.write_bytes(tear(file.read_bytes()))
    assert latest_checkpoint(store, run.id).position < newest.position
    assert world.train(run, store=store) == unbroken
    assert Results(store).started() == set()


@pytest.mark.parametrize("harm", [None, "torn", "removed"])
def test_a_long_history_resumes_from_its_files_and_never_from_a_harmed_one(world, run, unbroken, monkeypatch, harm):
    monkeypatch.setattr(history_log, "_MOST_BYTES_IN_A_CHECKPOINT", 200)
    store = world.store()
    kill(world, [run], store, at_step=10)
    files, reached = list(store.local_path(f"checkpoints/{run.id}/history").iterdir()), latest_checkpoint(store, run.id)
    assert len(files) > 1
    for file in files if harm else ():
        file.unlink() if harm == "removed" else file.write_bytes(file.read_bytes().replace(b"1", b"2"))
    assert len(verify(Inventory(store)).faults) == (len(files) if harm == "torn" else 0)
    assert reached is not None
    assert (latest_checkpoint(store, run.id) is None) == bool(harm)
    assert world.train(run, store=store) == unbroken
    assert Results(store).started() == set()


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 600), st.lists(st.sampled_from(["evaluate", "gflop", "ms", "resume", "gc"]), max_size=30))
def test_a_checkpoints_tail_always_gives_the_whole_history(limit, events):
    store, history = Store(f"memory://{uuid.uuid4().hex}"), History(False, [0], [9], [[9]])
    log = history_log.HistoryLog(store, "run")
    for number, event in enumerate(events):
        if event == "evaluate":
            history.evaluations.append(Evaluation(number, 0, False, [number], 0.5, number))
        elif event == "resume":
            log = history_log.HistoryLog(store, "run")
        elif event == "gc":
            store.remove("checkpoints/run")
        else:
            history.costs.setdefault(event, []).append(number / 7)
        with patch.object(history_log, "_MOST_BYTES_IN_A_CHECKPOINT", limit):
            tail = json.dumps(log.tail(history))
        restored = History(False, [0], [9], [[9]])
        restored.restore(history_log.read_history(store, "run", json.loads(tail)))
        assert restored == history
        assert len(tail) <= max(limit, 50)


def test_what_a_task_writes_and_announces_does_not_grow_with_the_tasks(world, monkeypatch):
    monkeypatch.setattr(history_log, "_MOST_BYTES_IN_A_CHECKPOINT", 300)
    write, largest = Store.write_bytes, []

    def noting(store, path, content):
        sizes.extend([len(content)] if path.startswith("checkpoints/") else [])
        write(store, path, content)

    monkeypatch.setattr(Store, "write_bytes", noting)
    for tasks in (12, 48):
        sizes, events = [], []
        keys = {"learner.name": "simplecil", "scenario.tasks": tasks, "scenario.disjoint_ratio": 0}
        world.train(world.run(ONLINE, keys, {"scenario.blurry_ratio": 1}), announce=events.append)
        largest.append((max(sizes), max(len(pickle.dumps(event)) for event in events[:-2])))
    assert largest[1] == pytest.approx(largest[0], abs=100)


@pytest.mark.slow
def test_runs_at_different_positions_regroup(world):
    runs = [world.run(TASK_AWARE, {"learner.name": "dap", "learner.lambda": value}) for value in (0.2, 0.4, 0.6)]
    store = world.store()
    kill(world, runs[:2], store, at_step=3)  # within the shared phase
    kill(world, runs[1:2], store, at_step=4)
    assert world.train(*runs, store=store) == world.train(*runs)


def test_checkpoints_are_taken_by_time_as_well_as_at_task_ends(world, run, monkeypatch):
    saved = []
    monkeypatch.setattr(
        "clsweep.engine.run_writer.save_checkpoint", lambda _, __, position, *___: saved.append(position)
    )
    world.train(run)
    assert saved == [(1, 0, 0), (2, 0, 0)]
    world.train(run, checkpoint_seconds=0)
    assert sum(position.step > 0 for position in saved) >= 96 / 8


@pytest.mark.parametrize("writes_that_fit", [1, 2, 3, 4])  # two checkpoints, the history, the model, the result
def test_a_full_disk_is_a_clear_error_and_loses_nothing(world, run, unbroken, monkeypatch, writes_that_fit):
    store, writes, write = world.store(), count(), LocalFileSystem.pipe_file

    def filling(fs, path, content):
        write(fs, path, content if (fits := next(writes) < writes_that_fit) else content[:10])
        if not fits:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "pipe_file", filling)
        with pytest.raises(StoreError, match=r"Cannot write .*No space left"):
            world.train(run, store=store)
    assert Results(store).outcomes().status(run.id) == "pending"
    assert list(store.local_path().rglob(".*")) == []
    assert world.train(run, store=store) == unbroken


def test_a_damaged_shard_is_named_and_never_trained_on(world, run, monkeypatch, tmp_path):
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path))
    store = world.store()
    shard = next(store.local_path("datasets").rglob("train*.parquet"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(StoreError, match=f"{shard.name} does not match its checksum"):
        world.train(run, store=store)
