"""The default search on recorded learning curves."""

import numpy as np
import pytest

from benchmarks.curve_tables import recorded
from benchmarks.replay import SEARCHES


def test_a_problem_is_judged_on_the_seeds_that_the_search_does_not_see():
    problems = [recorded("linear_probe", number) for number in range(3)]
    for problem in problems:
        others_K = np.mean([each.objective_KSE[:, :, -1] for each in problems if each is not problem], axis=(0, 2))
        assert problem.regret_K == pytest.approx(others_K.max() - others_K)


@pytest.mark.slow
def test_it_beats_random_search_that_trains_twice_as_much():
    problems = {seed: recorded("linear_probe", seed) for seed in range(9)}
    after_20 = [problem.regret_K[SEARCHES["clsweep"](problem, seed)[1]] for seed, problem in problems.items()]
    after_40 = [problem.regret_K[SEARCHES["random"](problem, seed)[-1]] for seed, problem in problems.items()]
    assert np.mean(after_20) < np.mean(after_40)
