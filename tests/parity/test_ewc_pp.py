from tests.parity.baseline_kit import Online

SETTINGS = {"train.buffer": 12, "train.cutmix": 0.0, "learner.penalty_weight": 10_000.0}


def test_it_matches_i_blurry(world, store):
    Online(world, "ewc_pp", SETTINGS).train(store).assert_matches("online")
