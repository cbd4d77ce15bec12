import errno
from itertools import count

import pytest
from fsspec.implementations.local import LocalFileSystem

from clsweep.engine.checkpoints import latest_checkpoint
from clsweep.errors import StoreError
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
    next(file for file in files if file.read_bytes() == newest.content).write_bytes(tear(newest.content))
    assert latest_checkpoint(store, run.id).position < newest.position
    assert world.train(run, store=store) == unbroken
    assert Results(store).started() == set()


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
