"""What `train.eval_parts` costs in accuracy of `a_auc`, and what it saves.

The error is measured on whole CIFAR-100, with learners that train only a head. The time is measured with prompts, on a
twentieth of it in the same proportions: three updates a batch, five training images to one test image, 50 evaluations.
"""

import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.choose import prepared_plan
from benchmarks.common import parser, show
from clsweep.engine.evaluation import Evaluator
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results

BACKBONE = {"name": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", "image_size": 64}
PROBE = {"learner": {"name": "linear_probe", "head": "cosine"}, "train": {"logit_mask": "batch", "cutmix": 0}}
WHOLE = {
    "train": {"augment": "none", "updates": 1},
    "seeds": [1, 2, 3, 4, 5],
    "tables": {"heads": {"rows": {"probe": PROBE, "means": {"learner": "simplecil"}}}},
}
SHORT = {
    "dataset": {"train_per_class": 25, "test_per_class": 5},
    "train": {"eval_every": 50},
    "seeds": [1],
    "tables": {"prompts": {"rows": {name: {"learner": name} for name in ("mvp", "singleprompt")}}},
}
PARTS = (8, 16)


def in_parts(runs: list[Run], parts: int) -> list[Run]:
    return [replace(run, train=replace(run.train, eval_parts=parts)) for run in runs]


def areas(runs: list[Run], store: Store) -> list[float]:
    train_runs(runs, RunWriter(store))
    values = [result["metrics"]["a_auc"] for result in Results(store).results(run.key for run in runs).values()]
    Results(store).forget(run.key for run in runs)
    return values


def errors(runs: list[Run], store: Store) -> dict[str, Any]:
    whole, scored = areas(runs, store), {f"{parts} parts": areas(in_parts(runs, parts), store) for parts in PARTS}
    with patch.object(Evaluator, "part", lambda *_: 0):
        scored[f"always the same one of {PARTS[0]} parts"] = areas(in_parts(runs, PARTS[0]), store)
    sizes = {name: [abs(a - b) for a, b in zip(own, whole, strict=True)] for name, own in scored.items()}
    return {"a_auc": fmean(whole)} | {
        f"error, {name}": {"mean": round(fmean(own), 3), "worst": round(max(own), 3)} for name, own in sizes.items()
    }


def speedups(run: Run, store: Store) -> dict[str, float]:
    def seconds(parts: int) -> float:
        store.remove("features")
        started = time.process_time()
        areas(in_parts([run], parts), store)
        return time.process_time() - started

    whole = seconds(1)
    return {"seconds": round(whole, 1)} | {f"{parts} parts": round(whole / seconds(parts), 2) for parts in PARTS}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--only", choices=["error", "time"])
    arguments = options.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        file, store = Path(folder, "parts.yaml"), Store(Path(folder, "store"))

        def runs_of(settings: dict[str, Any]) -> list[Run]:
            file.write_text(json.dumps({"backbone": BACKBONE, **settings}))
            return prepared_plan(file, None, arguments.set, store).table_runs

        figures = {} if arguments.only == "time" else errors(runs_of(WHOLE), store)
        if arguments.only != "error":
            figures |= {f"speed-up, {run.learner.name}": speedups(run, store) for run in runs_of(SHORT)}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
