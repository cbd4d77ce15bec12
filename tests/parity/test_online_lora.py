import pytest

from tests.kit import ONLINE
from tests.learners.vectors import assert_close
from tests.parity.kit import released
from tests.parity.low_rank_kit import trained

SETTINGS = ONLINE | {"learner.name": "online_lora", "learner.window": 3, "train.lr": 0.003, "train.eval_every": 1000}
RELEASED = {
    "learner.importance_form": "released",
    "learner.full_window": False,
    "learner.plateau_mean": 30,
    "learner.plateau_variance": 0.3,
}
CASES = {
    "disjoint": RELEASED | {"learner.fold_form": "released_disjoint"},
    "si-blurry fold": RELEASED | {"learner.fold_form": "released"},
    "no plateau": {"learner.plateau_mean": 0},
}


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_the_released_program_does(world, monkeypatch, case):
    member, losses, logits = trained(world, monkeypatch, SETTINGS | CASES[case], [76, 60, 48])
    expected = released("online_lora", case)
    assert member.history.task_ends[-1].notes["plateaus"] == len(expected["plateau_steps"])
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])
