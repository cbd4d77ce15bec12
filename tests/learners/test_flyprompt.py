import pytest
import torch

from tests.kit import ONLINE
from tests.learners.by_hand import Driver, changed

FLYPROMPT = ONLINE | {
    "learner.name": "flyprompt",
    "learner.experts": 3,
    "learner.projection_size": 50,
    "learner.lambda": 10,
    "train.updates": 1,
    "train.augment": "none",
    "train.eval_every": 1000,
}
ROWS = torch.arange(0, 96, 12)


def arrive(driver, *steps):
    with torch.no_grad():
        for rows in steps:
            driver.learner.after_step(rows, driver.loader)


def test_one_expert_with_no_decay_is_one_prompt_with_a_linear_head(world):
    driver = Driver(world, FLYPROMPT, {"learner.experts": 1, "learner.short_decay": 0, "learner.long_decay": 0})
    driver.train()
    learner, batch = driver.learner, driver.plain(ROWS)
    model, tokens = learner.vit.model, batch.tokens_BND
    for block, prompt in zip(model.blocks, [*learner.prompts_ENLD[0], tokens[0, :0]], strict=True):
        joined = (prompt + model.pos_embed[0, 0]).expand(len(ROWS), -1, -1)
        tokens = block(torch.cat([tokens, joined], dim=1))[:, : tokens.shape[1]]
    expected = learner.head(model.norm(tokens)[:, 0]).log_softmax(dim=-1)
    torch.testing.assert_close(learner.logits(learner.encode(batch)), expected, atol=1e-4, rtol=0)
    assert batch.frozen == {}


def test_the_router_is_one_ridge_fit_however_a_turn_is_batched(world):
    driver = Driver(world, FLYPROMPT)
    arrive(driver, *torch.arange(96).split([5, 27, 1, 30, 1, 32]))
    features = driver.loader.frozen_features(torch.arange(96))
    driver.learner.route(features)
    hidden = (features.double() @ driver.learner.router.projection_DM.double()).relu()
    truth = torch.eye(3, dtype=torch.float64).repeat_interleave(32, dim=0)
    expected = torch.linalg.solve(hidden.T @ hidden + 10 * torch.eye(50), hidden.T @ truth)
    torch.testing.assert_close(driver.learner.router.weights_ME, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("turn", "samples"), [("auto", [40, 30, 26]), (15, [20, 10, 66]), (4, [10, 0, 86]), (1000, [96, 0, 0])]
)
def test_an_expert_takes_over_after_the_batch_that_reaches_its_count(world, turn, samples):
    driver = Driver(world, FLYPROMPT, {"learner.samples_per_expert": turn})
    arrive(driver, *torch.arange(96).split(10))
    assert driver.learner.samples_E.tolist() == samples


def test_a_retired_expert_and_its_slow_heads_stay_bit_identical(world):
    driver = Driver(world, FLYPROMPT, {"train.weight_decay": 0.01})
    states = driver.record("after_step")
    driver.train()
    retired, last = next(state for state in states if state["current"] == 1), states[-1]
    assert [torch.equal(retired["prompts_ENLD"][each], last["prompts_ENLD"][each]) for each in (0, 1)] == [True, False]
    moved = {name.split(".")[1] for name in changed(retired, last) if name.startswith("slow_heads.")}
    assert moved == {"2", "3", "4", "5"}


@pytest.mark.parametrize(("idle", "chosen"), [("frozen", 0), ("released", 1)])
def test_only_the_released_form_chooses_an_untrained_expert(world, idle, chosen):
    driver = Driver(world, FLYPROMPT, {"learner.idle_experts": idle})
    arrive(driver, torch.arange(32))  # the second expert has taken over, and has met nothing
    features = driver.loader.frozen_features(ROWS)
    driver.learner.route(features)
    driver.learner.router.weights_ME[:, 0] = -1
    assert driver.learner.route(features).unique().tolist() == [chosen]


def test_an_update_runs_no_query_pass(world):
    driver = Driver(world, FLYPROMPT)
    update = driver.update()
    assert driver.gradients(update)["prompts_ENLD"].flatten(1).any(dim=1).tolist() == [True, False, False]
    assert update.batch.frozen == {}
