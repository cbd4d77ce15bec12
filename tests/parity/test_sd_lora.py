import torch

from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.low_rank_kit import trained


def test_it_trains_as_the_released_program_does(world, monkeypatch):
    settings = TASK_AWARE | {"learner.name": "sd_lora", "train.epochs": 3, "train.lr": 0.03}
    member, losses, logits = trained(world, monkeypatch, settings, [20, 16, 12])
    expected = released("sd_lora", "three tasks")
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
    assert_close(torch.tensor(member.history.task_ends[-1].notes["magnitudes"]), expected["magnitudes"])
