import pytest

from tests.parity.kit import released
from tests.parity.prompt_kit import EPOCHS, STREAM, Trial

DUALPROMPT = {"learner.name": "dualprompt"}


@pytest.mark.parametrize(
    ("case", "keys"),
    [
        ("task_aware", {}),
        ("task_aware, one image a batch", {"train.batch_size": 1, "train.epochs": 1}),
    ],
)
def test_task_aware_it_follows_the_port(world, case, keys):
    # The port subtracts the cosine, where we add the distance.
    Trial(world, EPOCHS, DUALPROMPT, keys).assert_follows(released("dualprompt", case), loss_offset=1)


def test_online_it_follows_si_blurry(world):
    Trial(world, STREAM, DUALPROMPT).assert_follows(released("dualprompt", "online"))


def test_the_vector_depends_on_the_keys_training(world):
    assert Trial(world, EPOCHS, DUALPROMPT, {"learner.key_weight": 0}).departs_from(
        released("dualprompt", "task_aware")
    )
