import pytest

from tests.parity.kit import released
from tests.parity.prompt_kit import EPOCHS, STREAM, Trial

L2P = {"learner.name": "l2p"}


def test_task_aware_it_follows_the_port(world):
    # The port subtracts 0.1 × five cosines, where we add 0.5 × their mean distance.
    Trial(world, EPOCHS, L2P).assert_follows(released("l2p", "task_aware"), loss_offset=0.5)


@pytest.mark.parametrize(("case", "key_weight"), [("online", 0), ("online, with the key loss", 0.5)])
def test_online_it_follows_si_blurry(world, case, key_weight):
    Trial(world, STREAM, L2P, {"learner.key_weight": key_weight}).assert_follows(released("l2p", case))


def test_the_vector_depends_on_the_keys_training(world):
    assert Trial(world, EPOCHS, L2P, {"learner.key_weight": 0}).departs_from(released("l2p", "task_aware"))
