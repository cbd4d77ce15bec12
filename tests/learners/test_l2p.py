from collections import Counter
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from clsweep.errors import InputError
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver, nonzero_rows

L2P = {"learner.name": "l2p", "learner.pool_size": 30, "learner.top_k": 2}
MIXED_ROWS = torch.arange(0, 96, 12)


def cosines(learner, batch):
    return F.cosine_similarity(batch.features_BD[:, None], learner.keys_PD.detach(), dim=-1)


def nearest(learner, batch):
    return cosines(learner, batch).topk(2).indices.flatten().tolist()


def test_online_only_each_samples_own_choices_get_a_gradient(world):
    driver = Driver(world, ONLINE, L2P)
    update = driver.update(MIXED_ROWS, task=2)
    gradients, chosen = driver.gradients(update), set(nearest(driver.learner, update.batch))
    assert nonzero_rows(gradients["prompts_PLD"]) == nonzero_rows(gradients["keys_PD"]) == chosen
    assert 2 < len(chosen) < 30


def test_task_aware_training_uses_the_choices_that_the_whole_batch_names_most(world):
    driver = Driver(world, TASK_AWARE, L2P)
    update = driver.update(MIXED_ROWS, task=2)
    votes = Counter(nearest(driver.learner, update.batch))
    winners = set(sorted(votes, key=lambda entry: (-votes[entry], entry))[:2])
    assert len(votes) > 2
    assert nonzero_rows(driver.gradients(update)["prompts_PLD"]) == winners

    others_choices = torch.tensor([[28, 29]]).expand(9, 2)
    outvoted = replace(update, batch=replace(update.batch, whole=lambda own: torch.cat([own, others_choices])))
    assert nonzero_rows(driver.gradients(outvoted)["prompts_PLD"]) == {28, 29}


def test_the_key_loss_has_the_gradient_of_the_task_aware_release(world):
    driver = Driver(world, TASK_AWARE, {"learner.name": "l2p"})
    update, keys = driver.update(), driver.learner.keys_PD
    gradient = driver.gradients(update)["keys_PD"]
    chosen = F.cosine_similarity(update.batch.features_BD[:, None], keys[sorted(nonzero_rows(gradient))], dim=-1)
    torch.testing.assert_close(gradient, torch.autograd.grad(-0.1 * chosen.sum(dim=1).mean(), keys)[0])


def test_a_key_weight_of_0_leaves_the_keys_still(world):
    driver = Driver(world, ONLINE, L2P, {"learner.key_weight": 0})
    assert not driver.gradients(driver.update())["keys_PD"].any()


@pytest.mark.parametrize("name", ["l2p", "dualprompt"])
@pytest.mark.parametrize("vote", [False, True])
def test_a_prediction_depends_on_its_batch_only_with_the_test_vote(world, name, vote):
    driver = Driver(world, TASK_AWARE, {"learner.name": name, "learner.vote_at_test": vote})
    driver.loader.task = 2
    with torch.no_grad():  # keys that split these rows, which random ones need not
        queries = driver.plain(MIXED_ROWS).features_BD
        for key, query in zip(driver.learner.keys_PD if name == "l2p" else driver.learner.keys, queries, strict=False):
            key.copy_(query)
    alone = torch.cat([driver.logits(row) for row in MIXED_ROWS[:, None]])
    assert torch.allclose(driver.logits(MIXED_ROWS), alone, atol=1e-5) != vote


def test_each_task_starts_a_new_optimiser(world):
    driver = Driver(world, TASK_AWARE, L2P)
    ends = driver.record("end_task")
    driver.train()
    # Under the task mask, only momentum left from the first task could move its head rows again.
    first = driver.task(0).new_classes
    assert torch.equal(ends[0]["head.weight"][first], ends[-1]["head.weight"][first])


def test_it_refuses_more_choices_than_prompts(world):
    with pytest.raises(InputError, match="more than the pool's 30"):
        world.run(ONLINE, L2P, {"learner.top_k": 31})
