from tests.parity.kit import released
from tests.parity.prompt_kit import STREAM, Trial

SINGLEPROMPT = STREAM | {"learner.name": "singleprompt"}


def test_it_follows_the_released_program(world):
    Trial(world, SINGLEPROMPT).assert_follows(released("singleprompt", "online"))


def test_the_vector_depends_on_the_batch_mask(world):
    assert Trial(world, SINGLEPROMPT, {"train.logit_mask": "seen"}).departs_from(released("singleprompt", "online"))
