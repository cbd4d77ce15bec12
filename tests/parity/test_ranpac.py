import pytest
import torch

from tests.learners.vectors import assert_close
from tests.parity import inputs
from tests.parity.kit import released
from tests.parity.prototypes import TUNING, Replay

#: The keys, and the tasks' sizes. The wide case is solved in the dual form at first, and later in the primal one.
CASES = {
    "wide": ({"learner.projection_size": 300}, [20, 30, 120]),
    "narrow": ({"learner.projection_size": 24}, [60, 40, 50]),
    "no projection": ({"learner.projection_size": 0}, [60, 40, 50]),
    "adapter": ({"learner.projection_size": 24, "learner.adapt": True} | TUNING, [20, 40, 50]),
}


@pytest.mark.parametrize(("case", "algebra"), [*((case, "fp64") for case in CASES), ("wide", "fp32")])
def test_it_picks_the_lambdas_and_gives_the_scores_of_the_released_program(store, monkeypatch, case, algebra):
    (keys, sizes), expected = CASES[case], released("ranpac", case)
    as_released = {"learner.name": "ranpac", "learner.algebra": algebra, "learner.lambda_from": "latest_task"}
    replay = Replay(as_released | keys, sizes)
    replay.learner.projection_DM.copy_(inputs.normal("projection", *replay.learner.projection_DM.shape))
    # It holds out the last fifth of a shuffled task, and we the first.
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count).flip(0))
    if case == "adapter":
        replay.seed_adapters(monkeypatch, tasks=[0])
    losses, logits = replay.train(store)
    assert [each.notes["lambda"] for each in replay.member.history.task_ends] == expected["lambdas"].tolist()
    assert_close(logits, expected["logits"])
    if case == "adapter":
        assert_close(losses, expected["losses"])
