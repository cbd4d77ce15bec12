import pytest

from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.low_rank_kit import trained

CASES = {"published threshold": {}, "lower threshold": {"learner.threshold": 0.8, "learner.rank": 4}}


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_the_released_program_does(world, monkeypatch, case):
    settings = TASK_AWARE | {"learner.name": "inflora", "train.epochs": 4, "train.lr": 0.003} | CASES[case]
    member, losses, logits = trained(world, monkeypatch, settings, [20, 16, 12])
    expected = released("inflora", case)
    taken = [end.notes["taken_directions"] for end in member.history.task_ends[:-1]]
    assert taken == expected["taken_directions"].tolist()
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
