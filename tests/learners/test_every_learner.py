"""The suite that every learner passes, in each protocol that it has.

A learner whose defaults are too slow or too gentle for the tiny world gets others in `tiny/NAME.json`: dotted keys
under "online" or "task_aware", and under "learns" what it needs beyond those to learn the stream.
"""

from itertools import count

import pytest
import safetensors.torch
import torch

from clsweep.engine.checkpoints import latest_checkpoint
from clsweep.engine.member import load_state
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE, logits_of, tuning

CASES = [
    pytest.param((name, protocol), id=f"{name}-{protocol}", marks=() if name in ("mvp", "dap") else pytest.mark.slow)
    for name in builtin_names()
    for protocol in LearnerCode(name).settings_class().protocols
]


class Killed(BaseException):
    pass


@pytest.fixture(scope="module", params=CASES)
def settings(request):
    name, protocol = request.param
    scenario = ONLINE | {"train.updates": 2} if protocol == "online" else TASK_AWARE
    return {**scenario, "learner.name": name, **tuning(name).get(protocol, {})}


@pytest.fixture(scope="module")
def alone(world, settings):
    return world.train(world.run(settings))[0]


def test_it_learns_a_separable_stream(world, settings):
    # Colour is the class, so colour augmentation would destroy it; one task asks nothing of the learner's memory.
    easy = {"scenario.tasks": 1, "train.augment": "none", "train.cutmix": 0, "train.updates": 8, "train.epochs": 8}
    [learned] = world.train(world.run(settings, easy, tuning(settings["learner.name"]).get("learns", {})))
    assert learned.metrics["a_last"] >= 75  # chance is 17


def test_it_repeats_bit_for_bit_in_a_cohort(world, settings, alone):
    torch.manual_seed(12345)  # global state must not matter
    companion = world.run(settings, {"train.lr": 0.00123})
    assert world.train(companion, world.run(settings))[1] == alone


def test_it_resumes_exactly_however_often_it_is_killed(world, settings, alone):
    run, store, positions = world.run(settings), world.store(), []
    while not store.exists(f"results/{run.id}.json"):
        steps = count(1)

        def save_at_the_third_step_then_die(steps=steps):
            if (step := next(steps)) == 5:
                raise Killed
            return step == 3

        try:
            [resumed] = world.train(run, store=store, preempted=save_at_the_third_step_then_die)
        except Killed:
            positions.append(latest_checkpoint(store, run.id).position)
    assert resumed == alone
    assert positions == sorted(set(positions))
    assert positions or not any(each.loss for each in alone.evaluations)  # only a learner with no steps escapes


def test_it_ends_the_same_after_pauses_and_is_scored_at_each_as_it_would_have_been(world, settings, alone):
    run, store, scored = world.run(settings), world.store(), {}
    for share in (0.2, 0.6):
        train_runs([run], RunWriter(store), until=share)
        scored[share] = Results(store).progress(run.id, share).history.metrics()
        assert not Results(store).is_done(run.id)
    assert world.train(run, store=store) == [alone]
    assert {share: Results(store).progress(run.id, share).history.metrics() for share in scored} == scored


def test_a_prediction_is_independent_of_its_test_batch(world, settings, alone):
    run = world.run(settings)
    context = world.context(run)
    learner = context.member(run).learner
    load_state(learner, safetensors.torch.load(alone.model))
    context.loader.task, images = run.scenario.tasks - 1, context.evaluator.images

    def logits(rows):
        return logits_of(learner, context.loader.plain(images, rows, run.learner.is_oracle))

    rows = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    together = logits(rows)
    torch.testing.assert_close(torch.cat([logits(row) for row in rows[:8, None]]), together[:8], atol=1e-4, rtol=1e-4)
    accuracy = 100 * (together.argmax(dim=-1) == images.labels_N[rows]).double().mean().item()
    assert accuracy == pytest.approx(alone.metrics["a_last"])
