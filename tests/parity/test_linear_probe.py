from tests.parity.baseline_inputs import disjoint_tasks
from tests.parity.baseline_kit import TASK_AWARE, OneHead, Online


def test_it_matches_si_blurry(world, store):
    Online(world, "linear_probe").train(store).assert_matches("online")


def test_it_matches_lamda_pilots_fine_tuning_of_a_frozen_backbone(world, store):
    sgd = {"train.optimizer": "sgd", "train.lr": 0.05, "train.momentum": 0.0, "train.weight_decay": 0.05}
    ours = OneHead(world, "linear_probe", disjoint_tasks(22, 33, 22), TASK_AWARE, sgd)
    ours.train(store).assert_matches("task_aware")
