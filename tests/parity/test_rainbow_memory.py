from tests.parity.baseline_kit import Online

SETTINGS = {"train.buffer": 12, "learner.memory_epochs": 6, "learner.memory_batch_size": 8}


def test_it_matches_si_blurry(world, store):
    ours = Online(world, "rainbow_memory", SETTINGS).train(store)
    ours.assert_matches("online", memory=ours.learner.memory.rows_M)
