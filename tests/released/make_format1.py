"""Makes `format1.tar.xz`: a small store, as the first release left it, with the files that made it.

    mkdir release && git archive 0cc71cb | tar -x -C release
    PYTHONPATH=release python tests/released/make_format1.py

The archive stands for what users hold, so it is never made again with later code. Its images and weights are random.
"""

import json
import os
import shutil
import sys
import tarfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from clsweep.engine.journal import Journal
from clsweep.experiment.plan import Plan
from PIL import Image

import clsweep
from clsweep.engine.train import train_runs
from clsweep.experiment.file import load_experiment
from clsweep.report.formats import render
from clsweep.report.model import Report
from clsweep.store.files import Store

#: A store names its sources by their absolute paths. They are gone when it is opened, as they may be for a user.
HOME = Path("/tmp/clsweep-format-1")
VIT = {"img_size": 8, "patch_size": 4, "embed_dim": 8, "depth": 5, "num_heads": 1}
BASE = {
    "dataset": {"name": "folder", "source": str(HOME / "images"), "side": 8},
    "backbone": {"name": str(HOME / "vit"), "image_size": 8},
    "scenario": {"name": "si_blurry", "tasks": 2},
    "train": {"batch_size": 8, "updates": 1, "eval_every": 16, "augment": "none", "precision": "fp32"},
    "seeds": [1],
}
ROWS = {
    "MVP": {},
    "Own": {"learner": "own.py:Own"},
    "Diverges": {"train.lr": 1e37},
    "DAP": {"learner": "dap", "scenario": {"name": "ticl", "tasks": 2, "rho": 0.5}, "train.epochs": 2},
}
SEARCH = {"space": {"train.lr": {"low": 0.001, "high": 0.1}}, "trials": 3, "validation": 0.25, "finalists": 1}
EXPERIMENTS = {
    "table": BASE | {"seeds": [1, 2], "tables": {"all": {"rows": ROWS, "metrics": ["a_last"]}}},
    "search": BASE | {"learner": "linear_probe", "search": SEARCH | {"objective": "a_last", "final_seeds": 2}},
    "unfinished": BASE | {"seeds": [3]},
    # The precision that `auto` came to is recorded, and the result depends on it.
    "auto": BASE | {"learner": "simplecil", "train": BASE["train"] | {"precision": "auto"}},
}
OWN_LEARNER = """
from clsweep.learners.base import Learner
from clsweep.learners.parts import Head, uniform_parameter
from clsweep.learners.settings import HeadSettings


class Own(Learner):
    settings: HeadSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes)
        self.prompt = uniform_parameter(2, self.vit.width)

    def encode(self, batch):
        return self.vit.encode(batch.tokens_BND, {0: self.vit.as_prefix(0, self.prompt)})

    def logits(self, encoded):
        return self.head(encoded)
"""


def write_sources():
    torch.manual_seed(0)
    tensors = timm.create_model("vit_tiny_patch16_224", num_classes=0, **VIT).state_dict()
    (HOME / "vit").mkdir(parents=True)
    noisy = {name: tensor + 0.2 * torch.randn_like(tensor) for name, tensor in tensors.items()}
    safetensors.torch.save_file(noisy, HOME / "vit/model.safetensors")
    statistics = {"mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": VIT, "pretrained_cfg": statistics}
    (HOME / "vit/config.json").write_text(json.dumps(config))
    random = np.random.default_rng(0)
    for label, colour in enumerate(random.uniform(0, 255, (4, 3))):
        (HOME / f"images/class{label}").mkdir(parents=True)
        for number in range(15):
            pixels = random.normal(colour, 20, (8, 8, 3)).clip(0, 255).astype("uint8")
            Image.fromarray(pixels).save(HOME / f"images/class{label}/{number:02}.png")


def leave_unfinished(plan):
    """Stop after a checkpoint in mid-task. Gives the metrics that the run ends with if left alone."""
    [run], steps = plan.table_runs, count(1)
    whole = Plan(plan.experiment, Store(shutil.copytree(HOME / "kept/store", HOME / "whole")))
    train_runs([run], Journal(whole.store))

    def save_then_stop():
        if next(steps) == 3:
            raise KeyboardInterrupt
        return True

    with suppress(KeyboardInterrupt):
        train_runs([run], Journal(plan.store, preempted=save_then_stop))
    return Report(whole).metrics(run)


def make(kept):
    write_sources()
    kept.mkdir()
    (kept / "own.py").write_text(OWN_LEARNER)
    shutil.copy(HOME / "images/class0/00.png", kept / "image.png")
    expected = {"reports": {}, "curves": {}, "logits": {}}
    for name, keys in EXPERIMENTS.items():
        (path := kept / f"{name}.yaml").write_text(json.dumps(keys, indent=1))
        experiment = clsweep.load_experiment(path, store=kept / "store")
        if name == "unfinished":
            expected["unfinished"] = leave_unfinished(Plan(load_experiment(path), Store(kept / "store")))
        else:
            for run_id in experiment.run(in_process=True, quiet=True).query("status == 'done'").id:
                model = clsweep.load_model(run_id, store=kept / "store")
                expected["logits"][run_id] = model.logits([kept / "image.png"])[0].tolist()
        report = Report(Plan(load_experiment(path), Store(kept / "store")))
        expected["reports"][name] = json.loads(render(report, "json"))
        expected["curves"][name] = experiment.curves().to_csv()
    (kept / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    if Path(clsweep.__file__).parents[1] == Path(__file__).resolve().parents[2]:
        sys.exit("This is the checkout's own clsweep. Put the release on PYTHONPATH.")
    os.environ |= {"CLSWEEP_CACHE": str(HOME / "cache"), "MLFLOW_DISABLE_TELEMETRY": "true"}
    # The report's figures would be ten times the rest.
    import clsweep.report.formats

    clsweep.report.formats._FIGURES_ATTACHED = 0
    HOME.mkdir()
    try:
        make(HOME / "kept")
        with tarfile.open(Path(__file__).with_name("format1.tar.xz"), "w:xz") as archive:
            archive.add(HOME / "kept", ".")
    finally:
        shutil.rmtree(HOME)
