"""The low-rank methods, trained on the stream and from the tensors that their released programs were given."""

from itertools import count

import pytest
import torch

from clsweep.learners.adapters import online_lora, sd_lora
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.vectors import assert_close, in_stored_order, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage, released

CLASSES = 9


def trained(world, monkeypatch, settings, sizes):
    """The member after three tasks of three classes, its losses and its test logits."""
    draws = count()

    def seeded_down(vit, layers, rank):
        return inputs.uniform(f"down {next(draws)}", vit.depth, len(layers), rank, vit.width) / vit.width**0.5

    for module in (online_lora, sd_lora):
        monkeypatch.setattr(module, "fresh_down", seeded_down)
    run = world.run(settings)
    labels = [inputs.task_labels(f"task {t}", range(3 * t, 3 * t + 3), size) for t, size in enumerate(sizes)]
    context = parity_stage(run, labels, CLASSES)
    member = context.member(run)
    member.learner.head.weight.data.copy_(inputs.normal("head", CLASSES, context.setup.vit.width, scale=0.1))
    in_stored_order(member.learner)
    losses, _ = train_recording(context, member, world.store())
    return member, losses, logits_of(context, member.learner, inputs.images("test", torch.arange(CLASSES)))


INFLORA_CASES = {"published threshold": {}, "lower threshold": {"learner.threshold": 0.8, "learner.rank": 4}}


@pytest.mark.parametrize("case", INFLORA_CASES)
def test_inflora_trains_as_the_released_program_does(world, monkeypatch, case):
    settings = TASK_AWARE | {"learner.name": "inflora", "train.epochs": 4, "train.lr": 0.003} | INFLORA_CASES[case]
    member, losses, logits = trained(world, monkeypatch, settings, [20, 16, 12])
    expected = released("inflora", case)
    taken = [end.notes["taken_directions"] for end in member.history.task_ends[:-1]]
    assert taken == expected["taken_directions"].tolist()
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])


def test_sd_lora_trains_as_the_released_program_does(world, monkeypatch):
    settings = TASK_AWARE | {"learner.name": "sd_lora", "train.epochs": 3, "train.lr": 0.03}
    member, losses, logits = trained(world, monkeypatch, settings, [20, 16, 12])
    expected = released("sd_lora", "three tasks")
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
    assert_close(torch.tensor(member.history.task_ends[-1].notes["magnitudes"]), expected["magnitudes"])


ONLINE_LORA = ONLINE | {"learner.name": "online_lora", "learner.window": 3, "train.lr": 0.003, "train.eval_every": 1000}
ONLINE_LORA_RELEASED = {
    "learner.importance_form": "released",
    "learner.full_window": False,
    "learner.plateau_mean": 30,
    "learner.plateau_variance": 0.3,
}
ONLINE_LORA_CASES = {
    "disjoint": ONLINE_LORA_RELEASED | {"learner.fold_form": "released_disjoint"},
    "si-blurry fold": ONLINE_LORA_RELEASED | {"learner.fold_form": "released"},
    "no plateau": {"learner.plateau_mean": 0},
}


@pytest.mark.parametrize("case", ONLINE_LORA_CASES)
def test_online_lora_trains_as_the_released_program_does(world, monkeypatch, case):
    member, losses, logits = trained(world, monkeypatch, ONLINE_LORA | ONLINE_LORA_CASES[case], [76, 60, 48])
    expected = released("online_lora", case)
    assert member.history.task_ends[-1].notes["plateaus"] == len(expected["plateau_steps"])
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
