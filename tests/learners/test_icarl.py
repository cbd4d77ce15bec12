import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from clsweep.learners.distillation.exemplars import herd
from clsweep.learners.distillation.settings import ICaRLSettings
from clsweep.learners.parts import distillation
from clsweep.learners.phases import TaskOutline
from tests.learners.by_hand import changed
from tests.learners.exemplar_kit import Traced, at_task, mixed_batch, tiny
from tests.learners.vectors import train_recording
from tests.parity.kit import parity_stage


@pytest.fixture(scope="module")
def traced(world):
    return Traced(world, "icarl", {"learner.exemplars": 8})


def unit_features(driver, rows):
    return F.normalize(driver.loader.encode(driver.learner, rows).features_BD, dim=-1)


def test_scrambling_the_heads_changes_no_prediction(traced):
    before = traced.logits(traced.stream.rows)
    for parameter in traced.learner.network.heads.parameters():
        torch.nn.init.normal_(parameter)
    assert torch.equal(traced.logits(traced.stream.rows), before)


def test_the_first_exemplar_is_the_sample_nearest_its_class_mean(traced):
    labels, exemplars = traced.loader.labels_N, traced.learner.exemplar_rows
    for label in traced.task(2).new_classes:
        rows = traced.stream.rows[labels[traced.stream.rows] == label]
        unit = unit_features(traced, rows)
        assert exemplars[labels[exemplars] == label][0] == rows[(unit - unit.mean(dim=0)).norm(dim=-1).argmin()]


def test_every_prototype_comes_from_the_latest_backbone(traced):
    exemplars = traced.learner.exemplar_rows
    unit, labels = unit_features(traced, exemplars), traced.loader.labels_N[exemplars]
    means = torch.stack([unit[labels == label].mean(dim=0) for label in range(6)])
    torch.testing.assert_close(traced.learner.prototypes_CD, F.normalize(means, dim=-1))


def test_a_task_trains_on_its_own_rows_and_the_exemplars(traced):
    exemplars = traced.learner.exemplar_rows
    assert traced.loader.labels_N[exemplars].bincount().tolist() == [8, 8, 8, 8, 6, 6]
    assert set(traced.rows[2, "main"]) == {*traced.stream.tasks[2].tolist(), *exemplars[:32].tolist()}


def test_the_teacher_is_the_network_as_the_last_task_left_it(traced):
    before, during = traced.after[1, "main"], traced.after[2, "main"]
    names = [name.removeprefix("teacher.") for name in during if name.startswith("teacher.")]
    assert all(torch.equal(during[f"teacher.{name}"], before[f"network.{name}"]) for name in names)
    assert "network.backbone.vit.model.patch_embed.proj.weight" in changed(before, during)


def test_the_loss_distils_the_old_classes_alone(world):
    driver = at_task(world, "icarl", 1)
    learner, (encoded, targets) = driver.learner, mixed_batch(driver, 1)
    logits, teacher = learner.network.heads(encoded.features_BD), learner.teacher.heads(encoded.teacher_BD)
    expected = targets.cross_entropy(logits) + distillation(logits[:, :2], teacher[:, :2])
    torch.testing.assert_close(learner.loss(encoded, targets), expected)


def test_weight_decay_drops_after_the_first_task(traced):
    optimizers = [traced.member.phases(traced.task(index))[0].optimizer() for index in range(3)]
    assert [each.defaults["weight_decay"] for each in optimizers] == [0.0005, 0.0002, 0.0002]


@pytest.mark.parametrize(
    ("memory", "held"),
    [({"learner.exemplars": 3}, 3), ({"learner.total_exemplars": 13}, 2), ({"learner.total_exemplars": 1}, 1)],
)
def test_a_class_that_recurs_keeps_exemplars_of_each_task_in_its_prototype(world, store, memory, held):
    run = world.run(tiny("icarl"), {"train.epochs": 1}, memory)
    context = parity_stage(run, 3 * [torch.arange(8) % 2], classes=2)
    member = context.member(run)
    train_recording(context, member, store)
    rows = member.learner.exemplar_rows
    labels, tasks = rows % 2, rows // 8
    assert (2 * tasks + labels).bincount().tolist() == 6 * [held]
    unit = F.normalize(context.loader.encode(member.learner, rows).features_BD, dim=-1)
    means = torch.stack([unit[labels == label].mean(dim=0) for label in range(2)])
    torch.testing.assert_close(member.learner.prototypes_CD, F.normalize(means, dim=-1))


def test_the_plan_counts_exemplars_for_each_task_of_a_recurring_class():
    settings = ICaRLSettings(name="icarl", exemplars=3)
    assert settings.kept(TaskOutline(2, True, 8, new_classes=0, old_counts=(8, 8))) == 12
    assert settings.kept(TaskOutline(2, True, 8, new_classes=2, old_counts=(8, 8))) == 6


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 1000))
def test_each_herded_pick_brings_the_mean_nearest_whatever_the_features_lengths(samples, count, seed):
    random = torch.Generator().manual_seed(seed)
    unit = F.normalize(torch.randn(samples, 4, generator=random), dim=-1)
    chosen = herd(unit * (0.1 + 10 * torch.rand(samples, 1, generator=random)), count).tolist()

    assert len(chosen) == len(set(chosen)) == min(samples, count)
    for size, pick in enumerate(chosen):
        earlier = chosen[:size]
        gaps = {i: unit[[*earlier, i]].mean(dim=0).dist(unit.mean(dim=0)) for i in range(samples) if i not in earlier}
        assert gaps[pick] <= min(gaps.values()) + 1e-5


def test_herding_keeps_equal_samples_once_each():
    assert herd(torch.ones(3, 4), 20).tolist() == [0, 1, 2]
