import torch

from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close, logits_of
from tests.parity import aligned_inputs, inputs
from tests.parity.aligned_inputs import DOMAIN_CLASSES, WIDTH
from tests.parity.aligned_kit import every_loss, staged
from tests.parity.kit import released


def test_it_follows_the_released_program_through_three_domains(world, monkeypatch):
    run = world.run(TASK_AWARE, {"learner.name": "s_prompts", "train.epochs": 3})
    stage, member = staged(run, aligned_inputs.domain_stream(), DOMAIN_CLASSES)
    learner, expected = member.learner, released("s_prompts", "domains")
    for task, (head, prompt) in enumerate(zip(learner.heads, learner.prompts, strict=True)):
        for name, tensor in (("head", head.weight), ("bias", head.bias), ("prompt", prompt)):
            tensor.data = inputs.uniform(f"{name} {task}", *tensor.shape) / WIDTH**0.5
    assert_close(every_loss(stage, member, world.store(), monkeypatch), expected["losses"])
    images, _ = aligned_inputs.domain_test()
    units = torch.nn.functional.normalize(learner.vit.encode(learner.vit.embed(images)))
    assert learner.route(units).tolist() == expected["routes"].tolist()
    assert_close(logits_of(stage, learner, images), expected["logits"])
