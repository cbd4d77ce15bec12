import pytest
import torch
import torch.nn.functional as F
from scipy.stats import ttest_ind

from clsweep.learners.replay.adaptive_rate import AdaptiveRate, welch_p_value
from tests.kit import ONLINE
from tests.learners.by_hand import Driver

CLIB = {**ONLINE, "learner.name": "clib", "train.updates": 2}


def test_an_update_credits_only_its_own_slots_with_the_memorys_fall_in_loss(world):
    driver = Driver(world, CLIB, {"train.buffer": 20})
    learner, features = driver.learner, driver.loader.frozen_features(torch.arange(96))

    def observe(encoded, targets):
        rows = learner.memory.rows_M.tolist()
        logits = learner.head(features[rows]).masked_fill(~targets.seen_C, -torch.inf)
        losses = F.cross_entropy(logits, driver.loader.labels_N[rows], reduction="none")
        trained = [rows.index(row) for row in targets.rows_B.tolist()]
        return dict(zip(rows, losses.tolist(), strict=True)), trained, learner.importance_M.clone()

    befores = driver.record("rehearse", lambda rows: learner.importance_M.clone())
    afters = driver.record("after_update", observe)
    driver.train()
    previous = {}
    for before, (losses, trained, after) in zip(befores, afters, strict=True):
        falls = [previous[row] - loss for row, loss in losses.items() if row in previous] or [0]
        expected, previous = before.clone(), losses
        expected[trained] += 0.1 * (sum(falls) / len(falls) + before[trained].mean() / len(trained))
        torch.testing.assert_close(after, expected)
    assert len(learner.importance_M.unique()) > 10


@pytest.mark.parametrize(
    ("row", "inherited"),
    [(5, 4.5), (20, 1.5), (40, 3)],
    ids=["of the largest class", "of a smaller class", "of a new class"],
)
def test_the_largest_classs_least_important_sample_is_evicted(world, row, inherited):
    driver = Driver(world, CLIB, {"train.buffer": 5})
    learner, rows = driver.learner, [0, 1, 2, 16, 17]  # three of one class, two of another
    learner.before_step(torch.tensor(rows), driver.loader)
    assert not learner.importance_M.any()
    learner.importance_M.copy_(torch.tensor([5, 3, 4, 1, 2]))
    learner.before_step(torch.tensor([row]), driver.loader)
    rows[1] = row
    assert learner.memory.rows_M.tolist() == rows
    assert learner.importance_M[1] == pytest.approx(inherited)


@pytest.mark.parametrize(("lows_lead", "moved"), [(1, 0.95), (-1, 1 / 0.95), (0, 1)])
def test_the_rates_alternate_and_move_once_ten_spans_of_each_disagree(lows_lead, moved):
    rate, factors = AdaptiveRate(0.95, span=10, records=10), []
    for update in range(240):
        factors.append(rate.factor)
        if rate.count_update():
            span = update // 10
            rate.record(torch.tensor(0.01 * (span // 2 % 2) + lows_lead * (span % 2)))
    pair = [1] * 10 + [0.95] * 10
    assert factors == pytest.approx(11 * pair + [moved * factor for factor in (pair[::-1] if lows_lead else pair)])
    assert rate.decreases_2R.isnan().sum() == (18 if lows_lead else 0)


def test_a_span_is_scored_by_the_slots_that_stayed_through_it(world):
    driver = Driver(world, CLIB, {"train.buffer": 40, "learner.rate_span": 3})
    learner, recorded = driver.learner, []
    learner.rate.record = lambda decrease: recorded.append(float(decrease))
    losses = driver.record(
        "after_update",
        lambda *_: dict(zip(learner.memory.rows_M.tolist(), learner.losses_2M[0].tolist(), strict=False)),
    )
    driver.train()
    for start, end, decrease in zip(losses[2::3], losses[5::3], recorded[1:], strict=False):
        falls = [start[row] - loss for row, loss in end.items() if row in start]
        assert decrease == pytest.approx(sum(falls) / len(falls), abs=1e-5)
    assert len(recorded) == len(losses) // 3 > 5


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("records", [2, 10, 10_000])
@pytest.mark.parametrize("spreads", [(1, 3), (0, 1), (0, 0)])
def test_the_adaptive_rates_p_value_is_scipys(records, spreads):
    noise_2R = torch.randn(2, records, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for lead in (-50, -1, 0, 0.03125, 0.5, 2, 4):
        high_R, low_R = spreads[0] * noise_2R[0], spreads[1] * noise_2R[1] + lead
        expected = ttest_ind(low_R.numpy(), high_R.numpy(), equal_var=False, alternative="greater").pvalue
        assert welch_p_value(torch.stack([high_R, low_R])) == pytest.approx(expected, abs=1e-8, nan_ok=True)
