import pytest
import torch
import torch.nn.functional as F

from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver, changed

DUALPROMPT = {"learner.name": "dualprompt"}
ROWS = torch.arange(0, 96, 12)


@pytest.mark.parametrize("scenario", [ONLINE, TASK_AWARE], ids=["online", "task_aware"])
def test_permuting_a_batch_permutes_its_logits(world, scenario):
    driver, order = Driver(world, scenario, DUALPROMPT), torch.tensor([3, 0, 7, 5, 1, 6, 2, 4])
    driver.loader.task = 2
    torch.testing.assert_close(driver.logits(ROWS[order]), driver.logits(ROWS)[order])


def test_online_prompts_act_as_tokens_that_join_one_block(world):
    driver = Driver(world, ONLINE, DUALPROMPT)
    learner, batch = driver.learner, driver.plain(ROWS)
    model, tokens = learner.vit.model, batch.tokens_BND
    chosen = F.cosine_similarity(batch.features_BD[:, None], torch.stack(list(learner.keys)), dim=-1).argmax(dim=1)
    experts = torch.stack([learner.experts[entry] for entry in chosen], dim=1)
    prompts = [*learner.general[:, None].expand(-1, len(ROWS), -1, -1), *experts, tokens[:, :0]]
    for block, joined in zip(model.blocks, prompts, strict=True):
        tokens = block(torch.cat([tokens, joined + model.pos_embed[0, 0]], dim=1))[:, : tokens.shape[1]]
    torch.testing.assert_close(learner.encode(batch).features_BD, model.norm(tokens)[:, 0], atol=1e-4, rtol=0)


def test_a_task_trains_only_its_own_expert_from_a_copy_of_the_last(world):
    driver = Driver(world, TASK_AWARE, DUALPROMPT, {"train.weight_decay": 0.01})
    starts, ends = driver.record("begin_task"), driver.record("end_task")
    driver.train()
    assert len(driver.learner.experts) == 3
    for task, (start, end) in enumerate(zip(starts, ends, strict=True)):
        assert changed(start, end) == {"head.weight", "head.bias", "general", f"keys.{task}", f"experts.{task}"}
    for task in (1, 2):
        assert changed(ends[task - 1], starts[task]) == {f"experts.{task}"}
        assert torch.equal(starts[task][f"experts.{task}"], ends[task - 1][f"experts.{task - 1}"])


def test_an_expert_of_a_future_task_is_never_chosen(world):
    driver = Driver(world, TASK_AWARE, DUALPROMPT)
    before = driver.logits(ROWS)
    driver.learner.keys[1].data = driver.plain(ROWS).features_BD[0]
    assert torch.equal(driver.logits(ROWS), before)
    driver.loader.task = 1
    assert not torch.allclose(driver.logits(ROWS)[0], before[0])


def test_the_batch_mask_spares_absent_classes_and_gives_one_class_no_loss(world):
    driver = Driver(world, ONLINE, DUALPROMPT, {"train.logit_mask": "batch", "learner.key_weight": 0})
    two_classes, one_class = driver.update(torch.arange(12, 20), task=2), driver.update(torch.arange(8), task=2)
    assert driver.gradients(two_classes)["head.weight"].any(dim=1).tolist() == [True] * 2 + [False] * 4
    assert driver.backward(one_class).loss == 0


@pytest.mark.parametrize(
    ("scenario", "used", "inert"), [(ONLINE, "e_length", "e_rows"), (TASK_AWARE, "e_rows", "e_length")]
)
def test_the_other_protocols_keys_stay_out_of_the_id(world, scenario, used, inert):
    plain, with_inert, with_used = (
        world.run(scenario, DUALPROMPT, keys).id for keys in ({}, {f"learner.{inert}": 7}, {f"learner.{used}": 7})
    )
    assert plain == with_inert != with_used
