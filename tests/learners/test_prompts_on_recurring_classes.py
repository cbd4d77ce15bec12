"""The task-aware prompt methods on a stream whose second task brings the first one's classes again."""

import pytest
import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from tests.kit import TASK_AWARE
from tests.learners.vectors import logits_of
from tests.parity import inputs
from tests.parity.kit import parity_stage

LABELS = torch.arange(16) % 4
KEYS = {"scenario.tasks": 2, "train.lr": 0.03, "train.epochs": 3}


@pytest.mark.parametrize("name", ["l2p", "dualprompt", "coda_prompt", "dap"])
def test_a_task_with_no_new_class_trains_every_class_and_keeps_them(world, store, name):
    run = world.run(TASK_AWARE, KEYS, {"learner.name": name})
    context = parity_stage(run, [LABELS, LABELS[:12]], classes=4)
    member, heads = context.member(run), []
    learner, end_task = member.learner, member.learner.end_task

    def keep_the_head(task):
        heads.append(learner.head.weight.clone())
        end_task(task)

    learner.end_task = keep_the_head
    context.cohort([member], RunWriter(store)).train(Position())
    assert (heads[0] != heads[1]).any(dim=1).all()
    assert (logits_of(context, learner, inputs.images("test", LABELS)).argmax(dim=1) == LABELS).sum() >= 12
    assert run.learner.needs_new_classes_because is None


def test_daps_lambdas_share_no_gradients_once_a_class_comes_back(world):
    def trained(*lambdas):
        # Under the paper's form the first task's two anchors are one, and λ would not yet matter.
        keys = KEYS | {"learner.name": "dap", "learner.anchor_form": "released", "train.epochs": 1}
        runs = [world.run(TASK_AWARE, keys, {"learner.lambda": each}) for each in lambdas]
        context = parity_stage(runs[0], [LABELS, LABELS], classes=4)
        members = [context.member(run) for run in runs]
        context.cohort(list(members), RunWriter(world.store())).train(Position())
        return members[-1].learner.boosting_LD

    assert torch.equal(trained(0, 1), trained(1))


def test_daps_oracle_needs_new_classes(world):
    oracle = world.run(TASK_AWARE, {"learner.name": "dap", "learner.prompts": "task_specific"})
    assert "its class" in oracle.learner.needs_new_classes_because
