from tests.parity.baseline_inputs import disjoint_tasks
from tests.parity.baseline_kit import TASK_AWARE, OneHead, Online


def test_it_matches_si_blurry(world, store):
    Online(world, "finetune", {"train.lr": 0.0003}).train(store).assert_matches("online")


def test_under_the_task_mask_it_matches_lamda_pilot(world, store):
    settings = {"train.logit_mask": "task", "train.weight_decay": 0.05, "learner.later_weight_decay": 0.02}
    ours = OneHead(world, "finetune", disjoint_tasks(22, 33, 22), TASK_AWARE, settings)
    ours.train(store).assert_matches("task_aware")
