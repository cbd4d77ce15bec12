from tests.parity.baseline_kit import Online


def test_it_matches_si_blurry(world, store):
    Online(world, "er", {"train.buffer": 24}).train(store).assert_matches("online")
