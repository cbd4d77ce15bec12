import pytest
import torch

from clsweep.learners.parts import pairwise_cosine
from tests.kit import TASK_AWARE, build_run
from tests.learners.vectors import logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage

EASE = TASK_AWARE | {"learner.name": "ease", "learner.bottleneck": 4, "train.lr": 0.3}
#: Unequal tasks, whose classes come in no order. The last has one class, and one image.
TASKS = [torch.tensor([4, 0, 4, 0]), torch.tensor([5, 1, 3, 1]), torch.tensor([2])]
IMAGES = inputs.images("train", torch.cat(TASKS))


@pytest.fixture
def trained(store):
    def train(**keys):
        run, ends = build_run(EASE | {f"learner.{key}": value for key, value in keys.items()}), []
        context = parity_stage(run, TASKS, 6)
        member = context.member(run)
        learner = member.learner

        def notes():
            ends.append((learner.finished_TP.clone(), learner.prototypes_CTD.clone()))
            return {}

        learner.notes = notes
        train_recording(context, member, store)
        assert len(ends) == 3, "the run failed"
        return context, learner, ends

    return train


def test_old_adapters_and_true_prototypes_never_change(trained):
    _, learner, ends = trained()
    for task, (adapters, prototypes) in enumerate(ends):
        assert torch.equal(learner.finished_TP[: task + 1], adapters)
        assert torch.equal(learner.prototypes_CTD[TASKS[task], : task + 1], prototypes[TASKS[task]])
    assert not torch.equal(ends[1][1][0, 1], ends[2][1][0, 1])  # an estimate is made again, with more guides


def test_with_one_guide_every_estimate_is_its_prototype(trained):
    in_last_space = trained()[1].prototypes_CTD[:, 2]
    torch.testing.assert_close(in_last_space, in_last_space[2].expand(6, -1))


def test_with_no_alpha_a_class_is_scored_in_its_own_space_alone(trained):
    context, learner, _ = trained(alpha=0)
    features, logits = (
        context.loader.encode(learner, torch.arange(9)).view(9, 3, -1),
        logits_of(context, learner, IMAGES),
    )
    for task, labels in enumerate(TASKS):
        expected = pairwise_cosine(features[:, task], learner.prototypes_CTD[labels, task])
        torch.testing.assert_close(logits[:, labels], expected)
