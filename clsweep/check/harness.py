"""Runs on the synthetic data, each in a store of its own."""

import json
import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from torch import Tensor

from clsweep.backbones.prepare import prepare_backbone
from clsweep.check.synthetic import SIDE, write_backbone, write_domains, write_images
from clsweep.data.prepare import prepare_dataset
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import CohortContext, train_runs
from clsweep.engine.workers import Workers
from clsweep.experiment.file import load_experiment
from clsweep.history import History
from clsweep.planning.plan import Plan
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results

#: As many blocks as ViT-B has, since methods name their blocks by number.
_DEPTH = 12


class CheckResult(NamedTuple):
    passed: bool
    text: str


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    #: Less its clock times.
    history: History
    tensors: dict[str, Tensor]


class Harness:
    def __init__(self, folder: Path, overrides: list[str]) -> None:
        self.folder, self._overrides, self._numbers = folder, overrides, count()
        write_backbone(folder / "vit", _DEPTH)
        write_images(folder / "images")
        self._prepared = Store(folder / "prepared")

    def run(self, settings: dict[str, Any]) -> Run:
        """The user's overrides come last."""
        base = {"backbone.name": str(self.folder / "vit"), "backbone.image_size": SIDE, "seeds": [1]}
        base |= {"train.batch_size": 8, "train.precision": "fp32"}
        if "dataset.name" not in settings:
            base |= {"dataset.name": "folder", "dataset.source": str(self.folder / "images"), "dataset.side": SIDE}
        (file := self.folder / "check.yaml").write_text(json.dumps(base | settings))
        plan = Plan(load_experiment(file, overrides=self._overrides), self._prepared)
        template = plan.templates()[0]
        if plan.manifest(template.dataset) is None:
            prepare_dataset(self._prepared, template.dataset)
        if plan.weights(template.backbone) is None:
            prepare_backbone(self._prepared, template.backbone)
        plan.refresh()
        return plan.table_runs[0]

    def run_on_domains(self, learner: str) -> Run | None:
        """None if the user's overrides choose the data or the scenario."""
        if any(each.strip().lower().startswith(("dataset", "scenario")) for each in self._overrides):
            return None
        return self.run(self.domain_data() | {"scenario.name": "domain", "learner.name": learner, "train.epochs": 1})

    def domain_data(self) -> dict[str, Any]:
        if not (source := self.folder / "domains").exists():
            write_domains(source)
        return {"dataset.name": "domains", "dataset.source": str(source), "dataset.side": SIDE}

    def store(self) -> Store:
        return Store(shutil.copytree(self._prepared.local_path(), self.folder / f"store{next(self._numbers)}"))

    def context(self, run: Run) -> CohortContext:
        return CohortContext.load(self._prepared, run, Workers())

    def train(self, run: Run, *companions: Run, store: Store | None = None, **writer: Any) -> Outcome:
        store = store or self.store()
        train_runs([*companions, run], RunWriter(store, **writer))
        return outcome_of(store, run)


def outcome_of(store: Store, run: Run) -> Outcome:
    results = Results(store)
    if (failure := results.failure(run.key)) is not None:
        raise RunFailed(f"{failure['reason']}\n{failure['details']}".strip())
    result = results.find(run.key)
    [history] = results.histories([result])
    timeless = replace(history, evaluations=[replace(each, time=0) for each in history.evaluations])
    return Outcome(timeless, safetensors.torch.load(results.model(result)))
