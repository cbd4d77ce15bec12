"""A tiny world for tests: a random six-block ViT, and images whose classes are colours.

It needs no more than the engine does, so that it works on a bare GPU machine.
"""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch

from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings
from clsweep.check.synthetic import SIDE, write_backbone, write_images
from clsweep.data.prepare import prepare_dataset
from clsweep.data.settings import DATASETS
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import CohortContext, train_runs
from clsweep.engine.workers import Workers
from clsweep.learners.registry import LearnerCode
from clsweep.plugins.attachments import Attachment
from clsweep.runs.run import SECTIONS, Run, train_defaults
from clsweep.scenarios.settings import SCENARIOS
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.train_settings import TrainSettings

ONLINE = {"scenario.name": "si_blurry", "scenario.tasks": 3, "train.eval_every": 24}
TASK_AWARE = {"scenario.name": "ticl", "scenario.tasks": 3, "scenario.rho": 0.3, "train.epochs": 2}


@dataclass(frozen=True)
class Outcome:
    """Everything that a run leaves, less its clock times."""

    metrics: dict
    evaluations: list
    model: bytes

    @property
    def tensors(self):
        return safetensors.torch.load(self.model)


def tuning(learner):
    """By protocol, the keys that fit a learner to the tiny world."""
    path = Path(__file__).parent / "learners" / "tiny" / f"{learner}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def resolve(settings):
    """The run that an experiment file with these dotted keys gives. Only this needs pydantic and ruamel."""
    from clsweep.experiment.reader import FilePosition
    from clsweep.experiment.resolver import Resolver, assignment

    place = FilePosition("test", Path.cwd())
    return Resolver(tuple(assignment(key, value, place) for key, value in settings.items()), [], place).resolve()


def build_run(settings):
    """Like `resolve`, but each value is taken as it is, unchecked."""
    own = {section: {} for section in SECTIONS}
    names = {"dataset.name": "cifar100", "scenario.name": "si_blurry", "learner.name": "mvp"}
    for dotted, value in (names | settings).items():
        section, key = dotted.split(".")
        own[section][key] = value
    code = LearnerCode.find(own["learner"]["name"])
    dataset = DATASETS[own["dataset"]["name"]].from_values(own["dataset"])
    scenario = SCENARIOS[own["scenario"]["name"]].from_values(own["scenario"])
    learner = code.settings_class().from_values(own["learner"])
    train = TrainSettings.from_values(train_defaults(dataset, scenario, learner) | own["train"])
    run = Run(dataset, BackboneSettings.from_values(own["backbone"]), scenario, learner, train, code)
    run.check()
    paths = learner.attached_paths(scenario.task_aware)
    return replace(run, attachments=tuple(Attachment.read(*each) for each in paths.items()))


class World:
    def __init__(self, folder, resolve=build_run):
        self.folder, self.resolve, self.copies = folder, resolve, 0
        write_backbone(folder / "vit")
        write_images(folder / "images")
        self.base = {
            "dataset.name": "folder",
            "dataset.source": str(folder / "images"),
            "dataset.side": SIDE,
            "backbone.name": str(folder / "vit"),
            "backbone.image_size": SIDE,
            "train.batch_size": 8,
            "train.precision": "fp32",
        }
        self.prepared, template = Store(folder / "prepared"), resolve(self.base)
        self.fingerprints = {
            "data_fingerprint": prepare_dataset(self.prepared, template.dataset).fingerprint,
            "weights_fingerprint": prepare_backbone(self.prepared, template.backbone).fingerprint,
        }

    def run(self, *layers, seed=1, validation=0.0):
        """A run from dictionaries of dotted keys; later ones win."""
        settings = {key: value for layer in (self.base, *layers) for key, value in layer.items()}
        return replace(self.resolve(settings), seed=seed, validation=validation, **self.fingerprints)

    def store(self):
        """A new store that holds the data and the weights, and nothing else."""
        self.copies += 1
        target, cache = self.folder / f"store{self.copies}", shutil.ignore_patterns("features")
        return Store(shutil.copytree(self.prepared.local_path(), target, ignore=cache))

    def context(self, run):
        """For driving a learner by hand: `context.member(run).learner`, `context.loader.update(...)`."""
        return CohortContext.load(self.prepared, run, Workers())

    def train(self, *runs, store=None, **writer):
        store = store or self.store()
        train_runs(runs, RunWriter(store, **writer))
        return [outcome(store, run.id) for run in runs]

    def experiment(self, path, *layers, **outline):
        """Write an experiment file on the tiny world. JSON is YAML."""
        settings = {key: value for layer in (self.base, *layers) for key, value in layer.items()}
        path.write_text(json.dumps({**settings, **outline}, indent=1))
        return path


@torch.no_grad()
def logits_of(learner, batch):
    return learner.eval().logits(learner.encode(batch))


def outcome(store, run_id):
    results = Results(store)
    failure = results.failure(run_id)
    assert failure is None, failure["details"] or failure["reason"]
    result = results.results([run_id])[run_id]
    evaluations = [replace(each, time=0) for each in results.histories([result])[0].evaluations]
    return Outcome(result["metrics"], evaluations, results.model(result))
