from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.prototypes import TUNING, Replay


def test_it_trains_and_scores_as_the_released_program(store, monkeypatch):
    replay, expected = Replay({"learner.name": "aper"} | TUNING), released("aper", "adapter")
    replay.seed_adapters(monkeypatch, tasks=[0])
    losses, logits = replay.train(store)
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
