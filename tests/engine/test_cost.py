import time
from dataclasses import replace
from itertools import count

import pytest
import torch

from clsweep.check.synthetic import CLASSES, SIDE, TINY_VIT
from clsweep.engine.cohort import Cohort
from clsweep.engine.cost import flop_counter
from clsweep.runs.run import cohorts_of
from tests.kit import ONLINE, TASK_AWARE

MEASURED = {"train.measure_cost": True}
WIDTH, DEPTH, PATCH = (TINY_VIT[key] for key in ("embed_dim", "depth", "patch_size"))
TOKENS = 1 + (SIDE // PATCH) ** 2
# Of one image. The last block has queries and an MLP for the class token alone.
QUERIES = (DEPTH - 1) * TOKENS + 1
LINEAR = 2 * WIDTH**2 * (2 * DEPTH * TOKENS + 10 * QUERIES)
ATTENTION = 4 * WIDTH * TOKENS * QUERIES
EMBEDDING = 2 * (TOKENS - 1) * 3 * PATCH**2 * WIDTH
HEAD = 2 * WIDTH * CLASSES


@pytest.mark.parametrize(
    ("precision", "attention_passes"),
    [("fp32", 3.5), ("bf16", 3)],  # the fused kernel forms its scores again on the way back
)
def test_the_count_of_the_frozen_backbone_is_the_analytic_one(world, precision, attention_passes):
    vit = world.context(world.run(ONLINE, {"train.precision": precision})).setup.vit
    tokens = torch.randn(3, TOKENS, WIDTH, dtype=vit.dtype, requires_grad=True)
    with flop_counter() as counter:
        vit.encode(tokens).sum().backward()
    assert counter.get_total_flops() == 3 * (2 * LINEAR + attention_passes * ATTENTION)


@pytest.mark.parametrize(
    ("learner", "operations"),
    [
        ("linear_probe", EMBEDDING + LINEAR + ATTENTION + 2 * HEAD),
        ("finetune", 2 * EMBEDDING + 3 * LINEAR + 3.5 * ATTENTION + 3 * HEAD),
    ],
)
def test_a_step_counts_all_its_updates_and_no_evaluation(world, learner, operations):
    fresh_images = {"train.augment": "none", "train.cutmix": 1.0}  # AutoAugment would add small products of its own
    run = world.run(ONLINE, MEASURED, fresh_images, {"learner.name": learner, "train.eval_every": 8})
    [outcome] = world.train(run)
    assert outcome.metrics["step_gflop"] == pytest.approx(run.train.updates * run.train.batch_size * operations / 1e9)


def test_sums_kept_in_place_are_counted():
    with flop_counter() as counter:
        torch.zeros(2, 5).addmm_(torch.ones(2, 3), torch.ones(3, 5))
    assert counter.get_total_flops() == 2 * 2 * 3 * 5


def test_a_step_is_timed_without_its_evaluation(world, monkeypatch):
    clock = [0.0]

    def lasting(method, seconds):
        def slowed(*arguments, **keywords):
            clock[0] += seconds
            return method(*arguments, **keywords)

        return slowed

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Cohort, "_update", lasting(Cohort._update, 0.25))
    monkeypatch.setattr(Cohort, "_evaluate", lasting(Cohort._evaluate, 60))
    [outcome] = world.train(world.run(ONLINE, MEASURED, {"learner.name": "linear_probe", "train.eval_every": 8}))
    assert outcome.metrics["step_ms"] == 3 * 250


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["mvp", "dualprompt", "clib"])
def test_measuring_changes_no_other_metric(world, learner):
    settings = {"learner.name": learner, "train.buffer": 10, "train.updates": 1}
    plain, measured = world.train(world.run(ONLINE, settings), world.run(ONLINE, MEASURED, settings))
    assert measured.metrics.pop("step_gflop") > 0
    assert measured.metrics.pop("step_ms") > 0
    assert measured.metrics == plain.metrics


def test_the_count_survives_a_resume(world):
    run = world.run(ONLINE, MEASURED, {"learner.name": "er", "train.updates": 1, "train.buffer": 10})
    store, steps = world.store(), count(1)

    def notice():
        if next(steps) == 5:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        world.train(run, store=store, preempted=notice)
    [resumed], [unbroken] = world.train(run, store=store), world.train(run)
    assert resumed.metrics["step_gflop"] == unbroken.metrics["step_gflop"]


def test_a_measured_run_shares_no_work(world):
    runs = [world.run(ONLINE, {"learner.alpha": alpha}) for alpha in (0.1, 0.2)]
    assert len(cohorts_of(runs)) == 1
    assert len(cohorts_of(replace(run, train=replace(run.train, measure_cost=True)) for run in runs)) == 2


def test_the_key_is_inert_without_a_stream(world):
    dap = {"learner.name": "dap"}
    assert world.run(TASK_AWARE, dap, MEASURED).id == world.run(TASK_AWARE, dap).id
