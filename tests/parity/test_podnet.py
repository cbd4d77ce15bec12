from tests.parity.baseline_kit import RESNET, WithExemplars


def test_with_padded_shortcuts_it_matches_long_tailed_cil(world, store):
    ours = WithExemplars(world, "podnet", RESNET, {"learner.padded_shortcuts": True})
    ours.train(store).assert_matches("task_aware")
