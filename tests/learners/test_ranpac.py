from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from clsweep.check.synthetic import CLASSES
from clsweep.engine.cost import flop_counter
from clsweep.engine.member import load_state
from clsweep.errors import SettingError
from clsweep.learners.base import Setup
from clsweep.learners.phases import TaskOutline
from clsweep.learners.prototypes import ranpac, ridge, ridge_cost, triangles
from clsweep.learners.prototypes import settings as ranpac_settings
from clsweep.train_settings import TrainSettings
from tests.kit import ONLINE, TASK_AWARE, build_run
from tests.learners.by_hand import Driver, changed
from tests.parity.inputs import normal

RANPAC = {"learner.name": "ranpac", "learner.projection_size": 50}


def design(driver, rows):
    inputs = (driver.plain(rows).features_BD.double() @ driver.learner.projection_DM.double()).relu()
    return inputs, F.one_hot(driver.loader.labels_N[rows], CLASSES).double()


def fit(inputs, truth, penalty):
    return torch.linalg.solve(inputs.T @ inputs + penalty * torch.eye(inputs.shape[1]), inputs.T @ truth)


def assert_is_one_fit_on_the_stream(driver, penalty):
    inputs, truth = design(driver, driver.stream.rows)
    expected = (inputs @ fit(inputs, truth, penalty)).float()
    torch.testing.assert_close(driver.logits(driver.stream.rows), expected, atol=1e-4, rtol=0)
    assert driver.member.history.task_ends[-1].notes == {"lambda": penalty}


def best_by_search(driver, rows, is_held):
    inputs, truth = design(driver, rows)

    def error(penalty):
        return (inputs[is_held] @ fit(inputs[~is_held], truth[~is_held], penalty) - truth[is_held]).square().sum()

    return min((10.0**power for power in range(-8, 9)), key=error)


@pytest.mark.parametrize("scenario", [ONLINE, {**ONLINE, "train.batch_size": 5}, TASK_AWARE], ids=["8", "5", "tasks"])
def test_at_a_fixed_lambda_streaming_equals_one_ridge_fit(world, monkeypatch, scenario):
    for module in (ranpac, ridge):
        monkeypatch.setattr(module, "PROJECTED_AT_ONCE", 7)
    driver = Driver(world, scenario, RANPAC, {"learner.lambda": 3})
    driver.train()
    assert_is_one_fit_on_the_stream(driver, 3)
    assert driver.learner.held_out.is_empty


@pytest.mark.parametrize("batch_size", [3, 8])
def test_online_lambda_is_chosen_on_every_fifth_sample(world, batch_size):
    driver = Driver(world, ONLINE, RANPAC, {"train.batch_size": batch_size})
    driver.train()
    rows = driver.stream.rows
    assert_is_one_fit_on_the_stream(driver, best_by_search(driver, rows, torch.arange(len(rows)) % 5 == 4))


@pytest.mark.parametrize("order", ["descending", "ascending"])
def test_task_aware_lambda_is_chosen_on_a_fifth_of_all_tasks_so_far(world, monkeypatch, order):
    driver = Driver(world, TASK_AWARE, RANPAC, {"scenario.rho": 0.05, "scenario.order": order})
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count))
    driver.train()
    rows = driver.stream.rows
    assert_is_one_fit_on_the_stream(driver, best_by_search(driver, rows, torch.arange(len(rows)) % 5 == 4))


def test_copies_of_an_image_are_held_out_together():
    learner, (features, truth) = on_features(True, projection_size=100), samples(20)
    learner.absorb(features.repeat(2, 1), truth.repeat(2, 1))
    assert len(learner.held_out.waiting_ND) == 8
    assert torch.cdist(learner.held_out.waiting_ND, learner.fitted.waiting_ND).min() > 0.1


def test_as_released_it_is_chosen_on_a_fifth_of_the_latest_task(world, monkeypatch):
    driver = Driver(world, TASK_AWARE, RANPAC, {"scenario.rho": 1, "learner.lambda_from": "latest_task"})
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count) * 7 % count)
    driver.train()
    rows = driver.stream.tasks[-1]
    is_held = torch.isin(torch.arange(32), torch.randperm(32)[:6])
    assert_is_one_fit_on_the_stream(driver, best_by_search(driver, rows, is_held))


def test_it_solves_only_when_evaluated_and_keeps_no_sums_in_its_model(world, monkeypatch):
    solves = []
    monkeypatch.setattr(ranpac, "solve_from", lambda *arguments: solves.append(1) or ridge.solve_from(*arguments))
    [outcome] = world.train(world.run(ONLINE, RANPAC))
    assert len(solves) == len({each.samples for each in outcome.evaluations}) < 96 / 8
    assert set(outcome.tensors) == {"projection_DM", "weights_MC", "penalty"}


@pytest.mark.parametrize(("rule", "tasks"), [("latest_task", 6), ("all_tasks", 4)])
def test_tasks_too_small_to_hold_a_sample_out_take_the_largest_lambda(world, rule, tasks):
    keys = {"scenario.order": "one_shot", "scenario.tasks": 6, "learner.lambda_from": rule}
    [outcome] = world.train(world.run(TASK_AWARE, RANPAC, keys))
    assert [each.notes["lambda"] for each in outcome.evaluations][:tasks] == [1e8] * tasks


def on_features(task_aware, train=None, **settings):
    """Its backbone has a width and nothing else."""
    setup = Setup(SimpleNamespace(width=16), 4, 2, task_aware, 16, train or TrainSettings())
    torch.manual_seed(0)
    return ranpac.RanPAC(ranpac_settings.RanPACSettings(name="ranpac", **settings), setup)


def samples(count):
    labels = torch.arange(count) % 4
    return (normal("means", 4, 16)[labels] + normal("noise", count, 16)).double(), F.one_hot(labels).double()


def test_with_no_projection_it_is_a_ridge_fit_on_the_feature_itself():
    learner, (features, truth) = on_features(True, projection_size=0, lambda_=2), samples(30)
    learner.absorb(features, truth)
    torch.testing.assert_close(learner.logits(features.float()), (features @ fit(features, truth, 2)).float())


@pytest.mark.parametrize("count", [40, 400], ids=["dual", "primal"])
def test_fp32_gives_the_scores_of_fp64(monkeypatch, count):
    monkeypatch.setattr(triangles, "PANEL", 32)
    (features, truth), scores = samples(count), []
    for algebra in ("fp64", "fp32"):
        learner = on_features(True, projection_size=100, algebra=algebra)
        learner.absorb(features, truth)
        scores.append(learner.logits(features.float()))
    assert learner.fitted.packed_gram.dtype == torch.float32
    torch.testing.assert_close(*scores, atol=1e-4, rtol=0)


def test_its_state_holds_no_gram_matrix_while_samples_are_few_and_then_half_of_one(monkeypatch):
    monkeypatch.setattr(triangles, "PANEL", 16)
    learner, (features, truth), sizes = on_features(False, projection_size=200, lambda_=1), samples(100), []
    for _ in range(2):
        learner.absorb(features, truth)
        learner.logits(features.float())
        sizes.append(sum(each.numel() for each in learner.fitted.state_dict().values()) / 200**2)
    assert sizes[0] < 0.1
    assert 0.5 < sizes[1] < 0.6


@pytest.mark.parametrize("is_measured", [False, True])
def test_a_step_leaves_its_products_for_later_unless_its_cost_is_measured(is_measured):
    learner = on_features(False, TrainSettings(measure_cost=is_measured), projection_size=100)
    with flop_counter() as counter:
        learner.absorb(*samples(10))
    assert (counter.get_total_flops() >= 10 * 100**2) == is_measured


def test_it_goes_on_from_a_checkpoint_of_the_first_release(monkeypatch):
    monkeypatch.setattr(triangles, "PANEL", 16)
    learner, (features, truth) = on_features(False, projection_size=50, lambda_=1), samples(30)
    projected = learner.project(features.float())
    state = {name: each for name, each in learner.state_dict().items() if "." not in name}
    state |= {"fitted.gram_MM": projected[:20].T @ projected[:20], "fitted.cross_MC": projected[:20].T @ truth[:20]}
    state |= {"held_out.gram_MM": torch.zeros(0), "held_out.cross_MC": torch.zeros(0), "absorbed": torch.tensor(20)}
    load_state(learner, state)
    learner.absorb(features[20:], truth[20:])
    torch.testing.assert_close(learner.logits(features.float()), (projected @ fit(projected, truth, 1)).float())


@pytest.mark.parametrize(("task_aware", "penalty"), [(True, "auto"), (True, 1), (False, 1)])
def test_the_declared_cost_is_near_what_it_computes(monkeypatch, task_aware, penalty):
    monkeypatch.setattr(triangles, "PANEL", 32)
    monkeypatch.setattr(ridge_cost, "WIDTH", 16)
    monkeypatch.setitem(ridge_cost.PRICES, "fp32", 1)
    train, (features, truth), declared = TrainSettings(eval_every=80), samples(160), 0
    learner = on_features(task_aware, train, projection_size=320, lambda_=penalty)
    with flop_counter() as counter:
        for index in range(2):
            [phase] = learner.settings.declare_phases(TaskOutline(index, task_aware, 160, 4, (160,) * index), train)
            declared += 160 * phase.once.float64_flops
            for rows in torch.arange(160).split(160 if task_aware else 80):
                learner.absorb(features[rows], truth[rows])
                learner.logits(features[:1].float())
    assert declared == pytest.approx(counter.get_total_flops(), rel=0.3)


def test_adapters_train_on_the_first_task_alone_and_the_head_is_fitted_on_their_features(world):
    driver = Driver(world, TASK_AWARE, RANPAC, {"learner.adapt": True, "learner.lambda": 3, "train.lr": 0.3})
    before, ends = driver.state(), driver.record("end_task")
    driver.train()
    assert "adapters.up_KDR" in changed(before, ends[0])
    assert not any(name.startswith("adapters.") for name in changed(ends[0], ends[-1]))
    rows = driver.stream.rows
    inputs = driver.learner.project(driver.loader.encode(driver.learner, rows))
    assert not torch.allclose(inputs, design(driver, rows)[0], atol=0.01)
    expected = inputs @ fit(inputs, design(driver, rows)[1], 3)
    torch.testing.assert_close(driver.logits(rows), expected.float(), atol=1e-4, rtol=0)


def test_adapting_needs_tasks():
    with pytest.raises(SettingError, match="needs a task-aware scenario"):
        build_run(ONLINE | RANPAC | {"learner.adapt": True})


@pytest.mark.parametrize("key", ["learner.bottleneck", "train.epochs", "train.lr"])
def test_training_keys_count_in_the_id_only_when_it_adapts(world, key):
    def differs(adapt):
        layers = TASK_AWARE, RANPAC, {"learner.adapt": adapt}
        return world.run(*layers).id != world.run(*layers, {key: 7}).id

    assert (differs(False), differs(True)) == (False, True)
