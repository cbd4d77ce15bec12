"""The task-aware low-rank learners where every task brings the same classes, in another domain."""

import pytest
import torch

from tests.kit import TASK_AWARE
from tests.learners.vectors import logits_of, stage_of, train_recording
from tests.parity import inputs
from tests.parity.kit import tiny_vit


@pytest.mark.parametrize(("learner", "lr"), [("inflora", 0.01), ("sd_lora", 0.01)])
def test_a_later_domain_trains_the_old_classes_further(world, learner, lr):
    labels = inputs.task_labels("domain", range(3), 12)
    first = inputs.images("train", labels)
    run = world.run(TASK_AWARE, {"learner.name": learner, "train.lr": lr, "train.epochs": 12, "train.batch_size": 12})
    stage = stage_of(tiny_vit(), run, torch.cat([first, -first]), labels.repeat(2), [12, 12], classes=3)
    member = stage.member(run)
    losses, _ = train_recording(stage, member, world.store())
    assert losses[-1] < losses[12] / 2
    assert (logits_of(stage, member.learner, -first).argmax(dim=-1) == labels).sum() >= 10  # chance is 4
