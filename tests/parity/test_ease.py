from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.prototypes import TUNING, Replay


def test_it_trains_and_scores_as_the_released_program(store, monkeypatch):
    replay, expected = Replay({"learner.name": "ease"} | TUNING), released("ease", "three tasks")
    replay.seed_adapters(monkeypatch, tasks=[0, 1, 2])
    losses, logits = replay.train(store)
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
