from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.engine.cost import flop_counter
from clsweep.learners.phases import TaskOutline
from clsweep.learners.prototypes import ridge, triangles
from clsweep.learners.prototypes.ridge_cost import RidgeCost, most_for_dual
from clsweep.train_settings import TrainSettings
from tests.parity.inputs import normal

as_is = torch.Tensor.double


def sums_of(inputs, truth, folded=0):
    sums = ridge.Sums(inputs.shape[1])
    if folded:
        sums.add(inputs[:folded], truth[:folded])
        sums.fold(as_is)
    sums.add(inputs[folded:], truth[folded:])
    return sums


def fit(inputs, truth, penalty):
    """Through the singular values, which is accurate at any penalty."""
    left, values, right = torch.linalg.svd(inputs.double(), full_matrices=False)
    return right.T @ ((values / (values**2 + penalty))[:, None] * (left.T @ truth.double()))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(*[st.integers(1, 20)] * 4, st.integers(0, 20), st.integers(0, 40))
def test_any_panels_parts_and_form_give_the_plain_fit(panel, size, first, second, folded, most_for_dual):
    inputs, truth = normal("inputs", first + second, size), normal("truth", first + second, 3)
    with patch.object(triangles, "PANEL", panel):
        parts = [sums_of(inputs[:first], truth[:first], min(folded, first)), sums_of(inputs[first:], truth[first:])]
        merged = ridge.Sums(size)
        for part in parts:
            merged.merge(part)
        for sums in ([merged], parts):
            _, weights = ridge.solve_from(ridge.System.of(sums, as_is, most_for_dual), 0.5)
            torch.testing.assert_close(weights, fit(inputs, truth, 0.5), atol=1e-10, rtol=0)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 12), st.integers(0, 9))
def test_errors_differ_from_the_squared_error_by_a_constant(panel, folded):
    inputs, truth, weights = normal("inputs", 9, 11), normal("truth", 9, 3), normal("weights", 11, 4, 2).double()
    with patch.object(triangles, "PANEL", panel):
        errors = sums_of(inputs, truth, folded).errors(as_is, weights, torch.tensor([0, 2]))
    plain = (torch.einsum("nm,mpc->npc", inputs.double(), weights) - truth[:, None, [0, 2]]).square().sum(dim=(0, 2))
    torch.testing.assert_close(errors - errors[0], plain - plain[0])


@pytest.mark.parametrize("shape", [(10, 40), (40, 10)], ids=["dual", "primal"])
def test_small_penalties_share_a_factorisation_and_get_their_own_solutions(monkeypatch, shape):
    inputs, truth, shifts, factorise = normal("inputs", *shape), normal("truth", shape[0], 3), [], triangles.factorise
    monkeypatch.setattr(triangles, "factorise", lambda panels, shift: shifts.append(shift) or factorise(panels, shift))
    system = ridge.System.of([sums_of(inputs, truth)], as_is, shape[1])
    solutions = dict(ridge._solutions(system, system.right))
    assert list(solutions) == ridge.PENALTIES[::-1]
    assert min(shifts) >= 0.1
    for penalty, solution in solutions.items():
        torch.testing.assert_close(system.weights(solution), fit(inputs, truth, penalty), atol=1e-14, rtol=1e-10)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-3, 5).map(lambda power: 10**power), min_size=1, max_size=6), st.booleans())
def test_each_of_several_penalties_gets_the_plain_fit_and_the_very_numbers_that_it_gets_alone(penalties, is_dual):
    inputs, truth = normal("inputs", 140, 150), normal("truth", 140, 3) * torch.tensor([1, 0, 1])
    system = ridge.System.of([sums_of(inputs, truth)], as_is, 140 * is_dual)
    for penalty, (used, weights) in ridge.solve_each(system, penalties).items():
        assert used == penalty
        assert torch.equal(weights, ridge.solve_each(system, [penalty])[penalty][1])
        torch.testing.assert_close(weights, fit(inputs, truth, penalty), atol=1e-10, rtol=0)


@pytest.mark.parametrize(("outputs", "factorisations"), [(2, 3), (100, 20)], ids=["shared", "too dear to share"])
def test_penalties_near_a_power_of_ten_share_its_factorisation(monkeypatch, outputs, factorisations):
    shifts, factorise = [], triangles.factorise
    monkeypatch.setattr(triangles, "factorise", lambda panels, shift: shifts.append(shift) or factorise(panels, shift))
    system = ridge.System.of([sums_of(normal("inputs", 200, 150), normal("truth", 200, outputs))], as_is, 0)
    solved = ridge.solve_each(system, torch.logspace(0, 2, 20, dtype=torch.float64).tolist())
    assert (len(solved), len(shifts)) == (20, factorisations)
    assert torch.equal(solved[100][1], ridge.solve_from(system, 100.0)[1])


def test_in_fp32_on_a_singular_matrix_sharing_predicts_as_well_as_solving_apart():
    inputs, truth, probe = (normal("inputs", 100, 150) + 1).relu(), normal("truth", 100, 2), normal("probe", 50, 150)
    sums = ridge.Sums(150, torch.float32)
    sums.add(inputs, truth)
    system = ridge.System.of([sums], torch.Tensor.float, 0)
    for penalty, shared in ridge.solve_each(system, torch.logspace(-6, 4, 41).tolist()).items():
        apart = ridge.solve_from(system, penalty)
        errors = [(probe @ (weights - fit(inputs, truth, used).float())).norm() for used, weights in (shared, apart)]
        assert shared[0] == apart[0]
        assert errors[0] <= 10 * errors[1]


def test_a_lambda_that_rounding_would_swallow_is_raised():
    sums = sums_of(torch.full((1, 4), 2.0**20), torch.ones(1, 1))
    penalty, weights = ridge.solve_from(ridge.System.of([sums], as_is, 0), 1e-8)
    assert 1e-8 < penalty < 1
    assert 2**20 * weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("most_for_dual", [0, 9])
def test_features_that_are_not_finite_are_named(most_for_dual):
    system = ridge.System.of([sums_of(torch.full((2, 4), torch.nan), torch.ones(2, 1))], as_is, most_for_dual)
    with pytest.raises(ValueError, match="not finite"):
        ridge.solve_from(system, 1.0)


@pytest.mark.parametrize("samples", [60, 120, 360])
@pytest.mark.parametrize("tasks", [1, 3])
def test_the_estimate_follows_the_form_that_is_solved(samples, tasks):
    size, each, train = 256, samples // tasks, TrainSettings()
    cost, sums, declared = RidgeCost(size, most_for_dual(size)), ridge.Sums(size), 0
    with patch.object(triangles, "PANEL", 8), flop_counter() as counter:
        for index in range(tasks):
            declared += cost.of_task(TaskOutline(index, True, each, 1, (each,) * index), train)
            sums.add(normal(f"task {index}", each, size), torch.ones(each, 1))
            ridge.solve_from(ridge.System.of([sums], as_is, cost.most_for_dual), 1.0)
    assert declared == pytest.approx(counter.get_total_flops(), rel=0.2)
