from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.prototypes import Replay


def test_it_scores_as_the_released_program(store):
    _, logits = Replay({"learner.name": "simplecil"}).train(store)
    assert_close(logits, released("simplecil", "class means")["logits"])
