"""A stage of random images and random weights, which do as well as real ones for speed. Needs only the engine."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import timm
import torch

from clsweep.backbones.settings import BackboneSettings
from clsweep.backbones.vit import DTYPES, ViT
from clsweep.data.augment import Transforms
from clsweep.data.images import Images
from clsweep.data.settings import Cifar100
from clsweep.engine.evaluation import Evaluator
from clsweep.engine.loader import BatchLoader
from clsweep.engine.provenance import hardware_name
from clsweep.engine.stream import Stream
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.learners.base import Setup
from clsweep.learners.registry import LearnerCode
from clsweep.runs.run import Run
from clsweep.scenarios.settings import ScenarioSettings
from clsweep.scenarios.tasks import make_tasks
from clsweep.train_settings import TrainSettings

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")

Clock = Callable[[], float]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--json", action="store_true", help="print JSON")
    return made


def show(figures: dict[str, Any], as_json: bool) -> None:
    figures = {"hardware": hardware_name(DEVICE), "torch": torch.__version__, **figures}
    if as_json:
        print(json.dumps(figures, indent=1))
        return
    for name, value in figures.items():
        print(f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}")


def seconds(action: Callable[[], object], clock: Clock | None = None) -> float:
    """On one CPU thread the default is processor time, which other programs disturb less than the wall's."""
    clock = clock or (time.process_time if DEVICE.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter)
    wait = torch.cuda.synchronize if DEVICE.type == "cuda" else lambda: None
    wait()
    start = clock()
    action()
    wait()
    return clock() - start


def make_run(learner: str, scenario: ScenarioSettings, size: int, train: dict[str, Any], **settings: Any) -> Run:
    code, dataset = LearnerCode.find(learner), Cifar100(name="cifar100")
    own = code.settings_class().from_values({"name": learner, **settings})
    defaults = scenario.train_defaults | own.train_defaults(scenario.task_aware, dataset)
    return Run(dataset, BackboneSettings(image_size=size), scenario, own, TrainSettings(**defaults | train), code)


def random_stage(run: Run, architecture: str, classes: int, per_class: int, scored: int, **shape: int) -> CohortContext:
    size, labels = run.backbone.image_size, torch.arange(classes).repeat(per_class)
    pixels = np.random.default_rng(0).integers(256, size=(len(labels), 32, 32, 3), dtype=np.uint8)
    images = Images.of(pixels, labels).to(DEVICE)
    build = partial(timm.create_model, architecture, num_classes=0, img_size=size, **shape)
    vit = ViT(build, DTYPES[run.train.precision]).to(DEVICE)
    vit.seal()
    if DEVICE.type == "cuda":
        vit.compile_blocks()
    transforms = Transforms(run.dataset, run.train.augment, size, torch.tensor(run.dataset.statistics), DEVICE)
    stream = Stream(make_tasks(run.scenario, labels, classes, run.seed), labels, classes)
    loader = BatchLoader(images, stream, transforms, vit, Workers(DEVICE), run.seed)
    setup = Setup(vit, classes, run.scenario.tasks, run.scenario.task_aware, size, run.train)
    return CohortContext(setup, loader, Evaluator(loader, images, torch.arange(scored)), torch.arange(len(labels)))
