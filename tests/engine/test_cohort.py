import pickle
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest
import torch

from clsweep.backbones.vit import ViT
from clsweep.engine.cohort import Cohort
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.stream import Reservoir
from clsweep.engine.train import train_runs
from clsweep.learners.prompts.mvp import MVP
from clsweep.store.results import Results
from tests.kit import ONLINE, outcome

MVP_R = {**ONLINE, "train.buffer": 10, "train.updates": 2}
IN_ANOTHER_PROCESS = """
import pickle, sys
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
run, store = pickle.load(sys.stdin.buffer)
train_runs([run], RunWriter(store))
assert not {"ray", "mlflow", "optuna", "pydantic", "typer"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def runs(world):
    variants = [{}, {"learner.gsf": False}, {"learner.top_k": 2, "train.lr": 0.01, "train.logit_mask": "batch"}]
    return [world.run(MVP_R, variant) for variant in variants]


@pytest.fixture(scope="module")
def alone(world, runs):
    return [world.train(run)[0] for run in runs]


def cohort_sizes(monkeypatch):
    sizes, train = [], Cohort.train
    monkeypatch.setattr(Cohort, "train", lambda self, *start: sizes.append(len(self.members)) or train(self, *start))
    return sizes


@pytest.mark.slow
def test_results_are_bit_identical_alone_in_a_cohort_and_in_another_process(world, runs, alone, monkeypatch):
    sizes = cohort_sizes(monkeypatch)
    assert world.train(*reversed(runs)) == alone[::-1]
    assert sizes == [3]
    assert len({each.model for each in alone}) == 3
    store = world.store()
    subprocess.run([sys.executable, "-c", IN_ANOTHER_PROCESS], input=pickle.dumps((runs[0], store)), check=True)
    assert outcome(store, runs[0].id) == alone[0]


def test_a_cohort_computes_each_query_once(world, runs, monkeypatch):
    calls, query = [], ViT.before_last_block
    monkeypatch.setattr(ViT, "before_last_block", lambda vit, tokens: calls.append(len(tokens)) or query(vit, tokens))
    world.train(runs[0])
    for_one = list(calls)
    calls.clear()
    world.train(*runs)
    assert calls == for_one


def test_unaugmented_updates_share_their_batch_and_change_nothing(world, monkeypatch):
    run = world.run(ONLINE, {"train.augment": "none"})
    shared = world.train(run)
    monkeypatch.setattr("clsweep.engine.loader.BatchLoader.is_random", True)
    assert world.train(run) == shared


def test_anytime_evaluations_follow_the_first_batch_past_each_multiple(world, runs, alone):
    starts = world.context(runs[0]).loader.stream.starts
    ends = [min(at + 8, stop) for start, stop in pairwise(starts) for at in range(start, stop, 8)]
    expected = [min(end for end in ends if end >= multiple) for multiple in (24, 48, 72, 96)]
    assert [each.samples for each in alone[0].evaluations if not each.task_end] == expected
    assert [each.samples for each in alone[0].evaluations if each.task_end] == starts[1:]


def test_empty_tasks_are_survived(world):
    run = world.run(ONLINE, {"scenario.tasks": 12, "train.updates": 1})
    assert len(world.context(run).loader.stream.tasks[0]) == 0
    assert world.train(run)[0].metrics["a_last"] is not None


def test_a_member_that_diverges_fails_alone_with_its_reason(world, runs, alone):
    wild, store = world.run(MVP_R, {"train.lr": 1e37}), world.store()
    train_runs([wild, runs[0]], RunWriter(store))
    failure = Results(store).failure(wild.id)
    assert failure["reason"].startswith("diverged")
    assert failure["permanent"]
    assert outcome(store, runs[0].id) == alone[0]
    assert Results(store).started() == set()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["__init__", "begin_task", "loss", "after_update", "logits", "notes"])
def test_a_member_that_raises_fails_alone(world, runs, alone, monkeypatch, method):
    original, store = getattr(MVP, method), world.store()

    def faulty(learner, *arguments):
        result = original(learner, *arguments)
        if not learner.settings.gsf:
            raise ValueError("a bug")
        return result

    monkeypatch.setattr(MVP, method, faulty)
    train_runs([runs[1], runs[0]], RunWriter(store))
    failure = Results(store).failure(runs[1].id)
    assert (failure["reason"], failure["permanent"]) == ("ValueError: a bug", False)
    assert outcome(store, runs[0].id) == alone[0]


def test_members_beyond_the_memory_wait_for_a_later_cohort(world, runs, alone, monkeypatch):
    sizes, store = cohort_sizes(monkeypatch), world.store()
    train_runs(runs, RunWriter(store), memory=5 * world.context(runs[0]).member(runs[0]).size_in_bytes)
    assert sizes == [2, 1]
    assert [outcome(store, run.id) for run in runs] == alone


@pytest.mark.slow
def test_a_cohort_that_runs_out_of_memory_splits_and_goes_on(world, runs, alone, monkeypatch):
    evaluate = Cohort._evaluate

    def cramped(cohort, task, *arguments, **named):
        if len(cohort.members) > 1 and task.index == 2:
            raise torch.OutOfMemoryError
        evaluate(cohort, task, *arguments, **named)

    monkeypatch.setattr(Cohort, "_evaluate", cramped)
    assert world.train(*runs) == alone


def test_a_reservoir_keeps_every_position_equally_often():
    kept = Counter(row for seed in range(600) for row in Reservoir(5, torch.arange(20), seed).after(20).tolist())
    assert all(110 < kept[row] < 190 for row in range(20))  # 150 ± 11
