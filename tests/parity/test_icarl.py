import pytest

from tests.parity.baseline_kit import WithExemplars

DECAY = {"train.weight_decay": 0.05, "learner.later_weight_decay": 0.02}
MEMORIES = {"per_class": {"learner.exemplars": 4}, "total": {"learner.total_exemplars": 16}}


@pytest.mark.parametrize("case", MEMORIES)
def test_it_matches_lamda_pilot(world, store, case):
    WithExemplars(world, "icarl", DECAY, MEMORIES[case]).train(store).assert_matches(case)
