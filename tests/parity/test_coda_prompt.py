from itertools import count

import pytest
import torch

from tests.parity import inputs
from tests.parity.kit import released
from tests.parity.prompt_kit import EPOCHS, Trial

CODA = EPOCHS | {
    "learner.name": "coda_prompt",
    "learner.components": 6,
    "learner.drop_short_batch": True,
    "train.epochs": 4,
}


@pytest.fixture(autouse=True)
def given_draws(world, monkeypatch):
    """Components are orthonormalised from the Gaussian draws that the released program was given."""
    numbers, randn = count(), torch.randn

    def draw(*shape, **options):
        is_of_components = isinstance(shape[0], torch.Size)
        return inputs.normal(f"draw {next(numbers)}", *shape[0]) if is_of_components else randn(*shape, **options)

    monkeypatch.setattr(torch, "randn", draw)


@pytest.mark.parametrize(("case", "weight"), [("task_aware", 0), ("with the penalty", 0.1)])
def test_it_follows_the_released_program(world, case, weight):
    trial = Trial(world, CODA, {"learner.orthogonality_weight": weight}, given="head.")
    trial.assert_follows(released("coda_prompt", case))


def test_the_vector_depends_on_the_schedules_lag(world):
    trial = Trial(world, CODA, given="head.")
    lagging = trial.learner.lr_factor
    trial.learner.lr_factor = lambda task, phase, epoch: lagging(task, phase, epoch + 1)
    assert trial.departs_from(released("coda_prompt", "task_aware"))
