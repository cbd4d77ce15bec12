"""Makes `a4b0bcc.tar.xz`: a small store as that commit left it, with the files that made it and what it reported.

    mkdir release && git archive a4b0bcc | tar -x -C release
    PYTHONPATH=release python tests/released/make_a4b0bcc.py

The archive stands for what users hold, so it is never made again with later code. Its images and weights are random.
"""

import json
import os
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

import clsweep
import clsweep.report.output
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.store.files import Store

#: A store names its sources by their absolute paths. They are gone when it is opened, as they may be for a user.
HOME = Path("/tmp/clsweep-a4b0bcc")
VIT = {"img_size": 8, "patch_size": 4, "embed_dim": 8, "depth": 5, "num_heads": 1}
BASE = {
    "dataset": {"name": "folder", "source": str(HOME / "images"), "side": 8},
    "backbone": {"name": str(HOME / "vit"), "image_size": 8},
    "scenario": {"name": "si_blurry", "tasks": 2},
    "train": {
        **{"batch_size": 8, "updates": 1, "eval_every": 16},
        **{"augment": "none", "precision": "fp32", "normalize": "backbone"},
    },
    "seeds": [1, 2],
}
ROWS = {
    "MVP": {"learner": "mvp", "learner.pool_size": 2},
    "Own": {"learner": "own.py:Own"},
    "Diverges": {"learner": "linear_probe", "train.lr": 1e38, "train.updates": 3},
}
RATES = {"train.lr": {"low": 0.001, "high": 0.3, "log": True}}
SEARCH = {"space": RATES, "trials": 6, "batch": 3, "validation": 0.25, "finalists": 2, "final_seeds": 2}
TUNED_ROWS = {"Probe": {"learner": "linear_probe"}, "Own": {"learner": "own.py:Own"}}
TUNE = {"trials": 3, "validation": 0.25, "final_seeds": 2, "space": RATES}


def search(**keys):
    return BASE | {"learner": "linear_probe", "search": SEARCH | keys}


EXPERIMENTS = {
    "table": BASE | {"tables": {"all": {"rows": ROWS, "metrics": ["a_last", "a_auc"]}}},
    "async": search(schedule="async", first_rung=0.4),
    "rounds": search(schedule="rounds", sampler_seed=1, across={"scenario.blurry_ratio": [0.1, 0.5]}),
    "no_schedule": search(sampler_seed=2),
    "two_objectives": search(sampler_seed=3, trials=3, objective=["a_last", "a_auc"]),
    "tuned": BASE | {"seeds": [1], "tables": {"fair": {"rows": TUNED_ROWS, "metrics": ["a_last"], "tune": TUNE}}},
    "old_hooks": BASE | {"learner": "old_hooks.py:OldHooks", "seeds": [1]},
    # Interrupted when its second round had been proposed.
    "unfinished_rounds": search(sampler_seed=4),
}
OWN = """
from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Learner
from clsweep.learners.parts import Head, uniform_parameter
from clsweep.learners.settings import HeadSettings


class Own(Learner):
    settings: HeadSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.prompt = uniform_parameter(2, self.vit.width)

    def edits(self, batch):
        return [Tokens(0, self.prompt)]

    def logits(self, encoded):
        return self.head(encoded)
"""
OLD_HOOKS = """
from clsweep.learners.base import Learner
from clsweep.learners.parts import Head
from clsweep.learners.phases import Phase
from clsweep.learners.settings import HeadSettings


class OldSettings(HeadSettings):
    def schedule(self, task_aware):
        return "twice"

    def passes(self, task_aware):
        return 4.2, 1.0


class OldHooks(Learner):
    settings: OldSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes)

    def phases(self, task):
        yield Phase(stream=True)
        yield Phase("again", epochs=1)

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
        for number in range(20):
            pixels = random.normal(colour, 60, (8, 8, 3)).clip(0, 255).astype("uint8")
            Image.fromarray(pixels).save(HOME / f"images/class{label}/{number:02}.png")


def interrupt_in_second_round(experiment):
    create = Store.create

    def create_then_stop(store, path, record):
        created = create(store, path, record)
        if path.endswith("round-1.json"):
            raise KeyboardInterrupt
        return created

    with mock.patch.object(Store, "create", create_then_stop), suppress(KeyboardInterrupt):
        experiment.run(in_process=True, quiet=True)


def make(kept):
    write_sources()
    kept.mkdir()
    (kept / "own.py").write_text(OWN)
    (kept / "old_hooks.py").write_text(OLD_HOOKS)
    shutil.copy(HOME / "images/class0/00.png", kept / "image.png")
    for name, keys in EXPERIMENTS.items():
        (path := kept / f"{name}.yaml").write_text(json.dumps(keys, indent=1))
        experiment = clsweep.load_experiment(path, store=kept / "store")
        if name == "unfinished_rounds":
            interrupt_in_second_round(experiment)
        else:
            experiment.run(in_process=True, quiet=True)
    expected = {"reports": {}, "curves": {}, "winners": {}, "logits": {}}
    for name in EXPERIMENTS:
        report = Report(Plan(load_experiment(kept / f"{name}.yaml"), Store(kept / "store")))
        expected["reports"][name] = json.loads(clsweep.report.output.render(report, "json"))
        expected["curves"][name] = (
            clsweep.load_experiment(kept / f"{name}.yaml", store=kept / "store").curves().to_csv()
        )
        if report.course and report.course.finalists:
            expected["winners"][name] = clsweep.report.output.render(report, "winner")
    for run_id in clsweep.load_runs("status=done", "split=test", store=kept / "store").id:
        model = clsweep.load_model(run_id, store=kept / "store")
        expected["logits"][run_id] = model.logits([kept / "image.png"])[0].tolist()
    (kept / "expected.json").write_text(json.dumps(expected))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    if Path(clsweep.__file__).parents[1] == Path(__file__).resolve().parents[2]:
        sys.exit("This is the checkout's own clsweep. Put the release on PYTHONPATH.")
    os.environ |= {"CLSWEEP_CACHE": str(HOME / "cache"), "MLFLOW_DISABLE_TELEMETRY": "true"}
    sys.dont_write_bytecode = True
    clsweep.report.output._FIGURES_ATTACHED = 0  # they would be ten times the rest
    HOME.mkdir()
    try:
        with mock.patch("socket.gethostname", return_value="host"):
            make(HOME / "kept")
        with tarfile.open(Path(__file__).with_name("a4b0bcc.tar.xz"), "w:xz") as archive:
            archive.add(HOME / "kept", ".", filter=anonymous)
    finally:
        shutil.rmtree(HOME)
