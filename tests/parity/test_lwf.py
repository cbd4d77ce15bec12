from tests.parity.baseline_kit import Online


def test_it_matches_si_blurry(world, store):
    ours = Online(world, "lwf")
    # An unseen class's first gradient is rounding alone, which in fp32 is large enough for Adam to scale up to a step.
    for head in (ours.learner.head, ours.learner.teacher):
        head.double().register_forward_pre_hook(lambda _, features: features[0].double())
    ours.train(store).assert_matches("online")
