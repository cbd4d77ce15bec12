import pytest
import torch

from clsweep.learners.regularizers.slca import normalised_cross_entropy
from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver, changed
from tests.parity.kit import parity_stage

SLCA = TASK_AWARE | {"learner.name": "slca", "learner.align_epochs": 2, "train.epochs": 1}


def test_alignment_changes_neither_the_backbone_nor_the_heads_that_train_next(world):
    # Under this mask old heads enter the loss, so an aligned one would show in all that trains.
    keys = SLCA | {"train.logit_mask": "seen"}
    aligned, plain = Driver(world, keys), Driver(world, keys, {"learner.align_epochs": 0})
    states = aligned.record("end_task")
    aligned.train()
    plain.train()
    differing = changed(plain.state(), aligned.state())
    assert {name.partition(".")[0] for name in differing} == {"aligned", "gaussians"}
    first = aligned.task(0).new_classes
    assert torch.equal(states[0]["aligned.weight"], states[0]["unaligned.weight"])
    assert torch.equal(states[0]["unaligned.weight"][first], states[-1]["unaligned.weight"][first])
    assert torch.equal(states[0]["gaussians.roots"], states[-1]["gaussians.roots"][: len(first)])


def test_the_loss_of_alignment_ignores_a_common_scale_and_unseen_classes():
    has_class = torch.tensor([[1, 0, 1, 1, 0], [0, 1, 0, 0, 0]]).bool()
    logits, labels = torch.tensor([[3.0, 1.0, 0.0, 4.0, 9.0]]), torch.tensor([0])
    expected = -(logits[0, :4] / (0.1 * (5 + 1) / 2)).log_softmax(dim=0)[0]
    for scale in (1, 50):
        torch.testing.assert_close(normalised_cross_entropy(has_class, scale * logits, labels), expected)


def test_with_a_backbone_rate_of_0_it_holds_no_backbone_and_reads_the_shared_features(world):
    driver = Driver(world, SLCA, {"learner.backbone_lr": 0})
    batch = driver.update().batch
    assert driver.learner.encode(batch) is batch.features_BD
    driver.train()
    assert set(driver.member.model()) == {"aligned.weight", "aligned.bias"}


@pytest.mark.parametrize("fresh", [True, False])
def test_only_a_fresh_norm_replaces_the_pretrained_one(world, fresh):
    run = world.run(SLCA, {"learner.fresh_norm": fresh})
    context = parity_stage(run, [torch.arange(2)], 2)
    bias = context.member(run).learner.backbone.vit.model.norm.bias
    assert torch.equal(bias, torch.zeros(32) if fresh else context.setup.vit.model.norm.bias)
    assert context.setup.vit.model.norm.bias.all()


def test_alignment_helps_with_one_image_a_class_in_bf16(world):
    keys = SLCA | {"scenario.order": "one_shot", "train.precision": "bf16", "learner.align_epochs": 5}
    aligned, plain = world.train(world.run(keys), world.run(keys, {"learner.align_epochs": 0}))
    assert aligned.metrics["a_last"] > plain.metrics["a_last"] + 10
