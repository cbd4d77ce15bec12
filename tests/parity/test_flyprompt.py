import pytest

from tests.learners.vectors import assert_close
from tests.parity import inputs
from tests.parity.kit import released
from tests.parity.prompt_inputs import TEST_IMAGES
from tests.parity.prompt_kit import STREAM, Trial

FLYPROMPT = STREAM | {
    "learner.name": "flyprompt",
    "learner.experts": 3,
    "learner.projection_size": 64,
    "learner.lambda": 10,
    "learner.idle_experts": "released",
}


def trial_of(world, *layers):
    trial = Trial(world, FLYPROMPT, *layers, given=("head.", "prompts"))
    trial.learner.router.projection_DM.copy_(inputs.normal("projection", 32, 64))
    for slow in trial.learner.slow_heads:
        slow.load_state_dict(trial.learner.head.state_dict())
    return trial


def test_it_follows_the_released_program(world):
    trial, numbers = trial_of(world), released("flyprompt", "online")
    trial.assert_follows(numbers)
    vit = trial.learner.vit
    assert_close(trial.learner.router(vit.encode(vit.embed(TEST_IMAGES))), numbers["routes"])
    assert len(numbers["routes"].argmax(dim=1).unique()) > 1


@pytest.mark.parametrize("change", [{"learner.idle_experts": "frozen"}, {"learner.long_decay": 0.9}])
def test_the_vector_depends_on_the_retired_experts_and_the_slow_heads(world, change):
    assert trial_of(world, change).departs_from(released("flyprompt", "online"))
