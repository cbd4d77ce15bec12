"""Trains S-Prompts, HiDe-Prompt and SLCA on `aligned_inputs`, with the draws that the released programs were given."""

from types import SimpleNamespace

import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.journal import Journal
from clsweep.learners import gaussians
from tests.learners.vectors import in_stored_order, stage_of
from tests.parity import aligned_inputs
from tests.parity.kit import tiny_vit


def staged(run, stream, classes):
    images, labels = stream
    sizes = [len(labels) // aligned_inputs.TASKS] * aligned_inputs.TASKS
    stage = stage_of(tiny_vit(), run, images, labels, sizes, classes)
    member = stage.member(run)
    in_stored_order(member.learner)
    return stage, member


def every_loss(stage, member, store, monkeypatch):
    """In order, with those of alignment, which the engine does not see."""
    losses, backward = [], torch.Tensor.backward
    given = {"randperm": aligned_inputs.deal, "randn": aligned_inputs.noise}
    monkeypatch.setattr(gaussians, "torch", SimpleNamespace(**vars(torch) | given))
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: (losses.append(loss.detach()), backward(loss)))
    stage.cohort([member], Journal(store)).train(Position())
    return torch.stack(losses)
