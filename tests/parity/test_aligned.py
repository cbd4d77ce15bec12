"""S-Prompts, HiDe-Prompt and SLCA, trained on `aligned_inputs` with the draws that their programs were given."""

from types import SimpleNamespace

import pytest
import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.learners import gaussians
from clsweep.learners.parts import Head
from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close, in_stored_order, logits_of, stage_of
from tests.parity import aligned_inputs, inputs
from tests.parity.aligned_inputs import CLASSES, DOMAIN_CLASSES, WIDTH
from tests.parity.kit import released, tiny_vit


def staged(run, stream, classes):
    images, labels = stream
    sizes = [len(labels) // aligned_inputs.TASKS] * aligned_inputs.TASKS
    context = stage_of(tiny_vit(), run, images, labels, sizes, classes)
    member = context.member(run)
    in_stored_order(member.learner)
    return context, member


def every_loss(context, member, store, monkeypatch):
    """In order, with those of alignment, which the engine does not see."""
    losses, backward = [], torch.Tensor.backward
    given = {"randperm": aligned_inputs.deal, "randn": aligned_inputs.noise}
    monkeypatch.setattr(gaussians, "torch", SimpleNamespace(**vars(torch) | given))
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: (losses.append(loss.detach()), backward(loss)))
    context.cohort([member], RunWriter(store)).train(Position())
    return torch.stack(losses)


def test_s_prompts_follows_the_released_program_through_three_domains(world, monkeypatch):
    run = world.run(TASK_AWARE, {"learner.name": "s_prompts", "train.epochs": 3})
    context, member = staged(run, aligned_inputs.domain_stream(), DOMAIN_CLASSES)
    learner, expected = member.learner, released("s_prompts", "domains")
    for task, (head, prompt) in enumerate(zip(learner.heads, learner.prompts, strict=True)):
        for name, tensor in (("head", head.weight), ("bias", head.bias), ("prompt", prompt)):
            tensor.data = inputs.uniform(f"{name} {task}", *tensor.shape) / WIDTH**0.5
    assert_close(every_loss(context, member, world.store(), monkeypatch), expected["losses"])
    images, _ = aligned_inputs.domain_test()
    units = torch.nn.functional.normalize(learner.vit.encode(learner.vit.embed(images)))
    assert learner.route(units).tolist() == expected["routes"].tolist()
    assert_close(logits_of(context, learner, images), expected["logits"])


HIDE_PROMPT = {"learner.name": "hide_prompt", "learner.centres": 3, "learner.align_epochs": 3}
HIDE_PROMPT_BATCHES = {"train.batch_size": 6, "train.epochs": 4, "learner.predictor_epochs": 2}
HIDE_PROMPT_CASES = {
    "single images": {"train.batch_size": 1, "train.epochs": 1, "learner.predictor_epochs": 1},
    "step": HIDE_PROMPT_BATCHES | {"learner.decay_epochs": 2, "learner.predictor_lr": 0.05 * 24 / 256},
    "cosine": HIDE_PROMPT_BATCHES | {"learner.lr_decay": "cosine", "learner.contrast_weight": 0.5},
}


@pytest.mark.parametrize("case", HIDE_PROMPT_CASES)
def test_hide_prompt_follows_the_released_programs_two_stages(world, monkeypatch, case):
    run = world.run(TASK_AWARE, HIDE_PROMPT, HIDE_PROMPT_CASES[case])
    context, member = staged(run, aligned_inputs.class_stream(), aligned_inputs.CLASSES)
    learner, expected = member.learner, released("hide_prompt", case)
    learner.prompt.data = inputs.uniform("prompt", *learner.prompt.shape)
    for name in ("head", "predictor.head", "predictor.mlp.0", "predictor.mlp.2"):
        weight = learner.get_submodule(name).weight
        weight.data = aligned_inputs.weight(name, *weight.shape)
    assert_close(every_loss(context, member, world.store(), monkeypatch), expected["losses"])
    images, _ = aligned_inputs.class_test()
    features = learner.vit.encode(learner.vit.embed(images))
    assert_close(learner.predictor(features), expected["predictor_logits"])
    assert learner.route(features).tolist() == expected["routes"].tolist()
    assert_close(logits_of(context, learner, images), expected["logits"])


def test_slca_follows_the_released_program_through_training_and_alignment(world, monkeypatch):
    keys = {"learner.name": "slca", "learner.decay_after": 0.75, "train.epochs": 4, "train.batch_size": 5}
    context, member = staged(world.run(TASK_AWARE, keys), aligned_inputs.class_stream(), CLASSES)
    first, expected = Head(WIDTH, CLASSES), released("slca", "aligned")
    first.weight.data = aligned_inputs.weight("head", CLASSES)
    member.learner._new_head = lambda: first
    assert_close(every_loss(context, member, world.store(), monkeypatch), expected["losses"])
    assert_close(logits_of(context, member.learner, aligned_inputs.class_test()[0]), expected["logits"])
