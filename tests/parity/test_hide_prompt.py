import pytest

from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close, logits_of
from tests.parity import aligned_inputs, inputs
from tests.parity.aligned_kit import every_loss, staged
from tests.parity.kit import released

SHORT = {"learner.name": "hide_prompt", "learner.centres": 3, "learner.align_epochs": 3}
BATCHES = {"train.batch_size": 6, "train.epochs": 4, "learner.predictor_epochs": 2}
CASES = {
    "single images": {"train.batch_size": 1, "train.epochs": 1, "learner.predictor_epochs": 1},
    "step": BATCHES | {"learner.decay_epochs": 2, "learner.predictor_lr": 0.05 * 24 / 256},
    "cosine": BATCHES | {"learner.lr_decay": "cosine", "learner.contrast_weight": 0.5},
}


@pytest.mark.parametrize("case", CASES)
def test_it_follows_the_released_programs_two_stages(world, monkeypatch, case):
    run = world.run(TASK_AWARE, SHORT, CASES[case])
    stage, member = staged(run, aligned_inputs.class_stream(), aligned_inputs.CLASSES)
    learner, expected = member.learner, released("hide_prompt", case)
    learner.prompt.data = inputs.uniform("prompt", *learner.prompt.shape)
    for name in ("head", "predictor.head", "predictor.mlp.0", "predictor.mlp.2"):
        weight = learner.get_submodule(name).weight
        weight.data = aligned_inputs.weight(name, *weight.shape)
    assert_close(every_loss(stage, member, world.store(), monkeypatch), expected["losses"])
    images, _ = aligned_inputs.class_test()
    features = learner.vit.encode(learner.vit.embed(images))
    assert_close(learner.predictor(features), expected["predictor_logits"])
    assert learner.route(features).tolist() == expected["routes"].tolist()
    assert_close(logits_of(stage, learner, images), expected["logits"])
