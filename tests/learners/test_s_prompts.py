import pytest
import torch

from clsweep.learners.prompts.s_prompts import Routed
from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver, changed
from tests.learners.vectors import logits_of, stage_of, train_recording
from tests.parity import inputs
from tests.parity.kit import tiny_vit

S_PROMPTS = TASK_AWARE | {"learner.name": "s_prompts"}


def through_domains(world, images, labels):
    run = world.run(S_PROMPTS, {"train.epochs": 12, "train.lr": 0.05})
    context = stage_of(tiny_vit(), run, torch.cat(images), torch.cat(labels), [len(each) for each in labels], 3)
    member = context.member(run)
    train_recording(context, member, world.store())
    return context, member


def test_given_its_true_task_an_images_logits_never_change_after_that_task(world):
    driver = Driver(world, S_PROMPTS, {"train.augment": "none"})
    learner, batch = driver.learner, driver.update(task=0).batch
    logits = driver.record("notes", lambda: learner.logits(learner.encode(batch)))
    states = driver.record("end_task")
    driver.train()
    assert all(torch.equal(each, logits[0]) for each in logits[1:])
    moved = {name for name in changed(states[0], states[1]) if name.startswith(("heads", "prompts"))}
    assert moved == {"prompts.1", "heads.1.weight", "heads.1.bias"}


def test_domains_that_give_the_same_pictures_other_labels_are_both_kept(world):
    pictures = torch.arange(3).repeat(6)
    labels = [pictures, (pictures + 1) % 3]

    def domains(name):
        return [inputs.images(name, pictures) + tint for tint in (-0.5, 0.5)]

    context, member = through_domains(world, domains("train"), labels)
    predicted = logits_of(context, member.learner, torch.cat(domains("test"))).argmax(dim=-1)
    assert (predicted == torch.cat(labels)).float().mean() >= 0.9
    assert [each.notes["train_routing"] for each in member.history.task_ends] == [100, 100]


def test_a_domain_that_looks_like_an_earlier_one_halves_the_routing_accuracy(world):
    labels = torch.arange(3)
    _, member = through_domains(world, [inputs.images("train", labels)] * 2, [labels] * 2)
    assert member.learner.centre_tasks_K.tolist() == [0, 0, 0, 1, 1, 1]  # fewer images than centres
    assert member.history.task_ends[-1].notes["train_routing"] == 50


def test_a_head_chooses_among_the_classes_of_its_own_domain(world):
    labels = [torch.tensor([0, 1]), torch.tensor([1, 2])]
    _, member = through_domains(world, [inputs.images("train", each) for each in labels], labels)
    logits = member.learner.logits(Routed(torch.ones(2, 32), torch.tensor([0, 1])))
    assert logits.isfinite().tolist() == [[True, True, False], [False, True, True]]


def test_later_tasks_have_their_own_weight_decay(world):
    driver = Driver(world, S_PROMPTS)
    optimizers = [driver.member.phases(driver.task(index))[0].optimizer() for index in (0, 1)]
    assert [each.param_groups[0]["weight_decay"] for each in optimizers] == [0.0005, 0.0002]


def test_the_nearest_centre_is_that_by_l1_distance(world):
    learner = Driver(world, S_PROMPTS).learner
    learner.centres_KD, learner.centre_tasks_K = torch.tensor([[1.0, 1.0], [1.8, 0.0]]), torch.tensor([0, 1])
    assert learner.route(torch.zeros(1, 2)).tolist() == [1]


@pytest.mark.parametrize("keys", [{"scenario.order": "one_shot"}, {"scenario.tasks": 6}])
def test_it_runs_on_single_images_and_on_single_classes(world, keys):
    [outcome] = world.train(world.run(S_PROMPTS, keys, {"train.precision": "bf16"}))
    assert outcome.metrics["a_last"] > 40  # chance is 17
