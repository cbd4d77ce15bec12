"""The stream and the initial tensors that the low-rank methods' released programs were given."""

from itertools import count

import torch

from clsweep.learners.adapters import online_lora, sd_lora
from tests.learners.vectors import in_stored_order, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage

CLASSES = 9


def trained(world, monkeypatch, settings, sizes):
    """The member after three tasks of three classes, its losses and its test logits."""
    draws = count()

    def seeded_down(vit, layers, rank):
        return inputs.uniform(f"down {next(draws)}", vit.depth, len(layers), rank, vit.width) / vit.width**0.5

    for module in (online_lora, sd_lora):
        monkeypatch.setattr(module, "fresh_down", seeded_down)
    run = world.run(settings)
    labels = [inputs.task_labels(f"task {t}", range(3 * t, 3 * t + 3), size) for t, size in enumerate(sizes)]
    stage = parity_stage(run, labels, CLASSES)
    member = stage.member(run)
    member.learner.head.weight.data.copy_(inputs.normal("head", CLASSES, stage.setup.vit.width, scale=0.1))
    in_stored_order(member.learner)
    losses, _ = train_recording(stage, member, world.store())
    return member, losses, logits_of(stage, member.learner, inputs.images("test", torch.arange(CLASSES)))
