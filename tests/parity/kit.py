"""Feeds `inputs` through the real cohort loop, to compare with what a released program made of them."""

import json
from pathlib import Path

import torch
from timm.models.vision_transformer import VisionTransformer

from clsweep.backbones.vit import ViT
from tests.learners.vectors import stage_of
from tests.parity import inputs

FOLDER = Path(__file__).parent / "vectors"


def released(learner, case):
    """A case's numbers, as tensors."""
    numbers = json.loads((FOLDER / f"{learner}.json").read_text())["cases"][case]["numbers"]
    return {name: torch.tensor(values) for name, values in numbers.items()}


def tiny_vit(**changes):
    def build():
        model = VisionTransformer(**inputs.ARCHITECTURE | changes, num_classes=0)
        model.load_state_dict(inputs.weights_like(model.state_dict()))
        return model

    return ViT(build)


def parity_stage(run, task_labels, classes, vit=None):
    """The stream is `inputs.images("train", labels)`, for the tasks' labels laid end to end."""
    labels = torch.cat(task_labels)
    sizes = [len(each) for each in task_labels]
    return stage_of(vit or tiny_vit(), run, inputs.images("train", labels), labels, sizes, classes)
