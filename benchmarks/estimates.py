"""`plan`'s estimate against the measured time, for every learner in each of its protocols, on one CPU thread.

`--fit` finds the prices of `clsweep.estimate.throughput` from what `--save` kept. Judge them on another size.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import least_squares

from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.estimate.cost import OperationCounts, total_operations
from clsweep.estimate.throughput import CPU_PRICES, of_this_machine, product_speed
from clsweep.experiment.file import load_experiment
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.sweep.display import Display
from clsweep.sweep.preparation import prepare, wanted_by

BACKBONE = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
#: The image's side, the batch, the training images of a class, and the augmentation.
SIZES = {"small": (48, 8, 12, "none"), "large": (160, 16, 6, "autoaugment"), "between": (96, 12, 10, "crop_flip")}
PROTOCOLS: dict[str, dict[str, Any]] = {
    "online": {"scenario": {"name": "si_blurry", "tasks": 3}, "train.updates": 1, "train.eval_every": 40},
    "task_aware": {"scenario": {"name": "ticl", "tasks": 3, "rho": 0.5}, "train.epochs": 2},
}
_RESNET = {"train.epochs": 6, "train.lr": 0.01}
SHORTER: dict[str, dict[str, Any]] = {
    "rainbow_memory": {"learner.memory_epochs": 3},
    "ranpac": {"learner.projection_size": 1500},
    "bic": _RESNET | {"learner.bias_epochs": 10},
    "eeil_pp": _RESNET | {"learner.finetune_epochs": 2, "learner.balance_epochs": 3},
    "lucir_pp": _RESNET | {"learner.balance_epochs": 6},
    "podnet": _RESNET,
}


def plans(folder: Path, size: str, precision: str, overrides: list[str]) -> Iterator[tuple[str, Plan]]:
    side, batch, images, augment = SIZES[size]
    dataset = {"name": "cifar100", "classes": 12, "train_per_class": images, "test_per_class": 4}
    for name in builtin_names():
        for protocol in LearnerCode(name).settings_class().protocols:
            settings = {"dataset": dataset, "backbone": {"name": BACKBONE, "image_size": side}, "learner.name": name}
            train = {
                "train.batch_size": batch,
                "train.augment": augment,
                "train.precision": precision,
                "train.lr": 1e-4,
            }
            (file := folder / "estimate.yaml").write_text(
                json.dumps(
                    settings
                    | train
                    | PROTOCOLS[protocol]
                    | SHORTER.get(name, {})
                    | {"seeds": [1], "resources.cpus_per_worker": 1}
                )
            )
            plan = Plan(load_experiment(file, overrides=overrides), Store(folder / "store"))
            prepare(plan, wanted_by(plan), Display(plain_console(quiet=True)))
            yield f"{name} {protocol}", plan


def measure(plan: Plan) -> float:
    """The run's own seconds, less what other programs took of them."""
    plan.store.remove("features")  # the estimate counts them
    wall, processor = time.perf_counter(), time.process_time()
    train_runs(plan.table_runs, RunWriter(plan.store))
    share = (time.process_time() - processor) / (time.perf_counter() - wall)
    return float(Results(plan.store).find(plan.table_runs[0].key)["seconds"] * min(1, share))


def fit(loads: list[OperationCounts], seconds: list[float], start: OperationCounts) -> OperationCounts:
    """In ratios, with a slight pull towards the present prices, which settles those that the runs hardly show."""
    amounts, first = np.array([load.amounts for load in loads]), np.log(start.amounts)

    def errors(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([np.log(amounts @ np.exp(logs) / seconds), 0.05 * (logs - first)])

    return OperationCounts(*(float(f"{price:.2g}") for price in np.exp(least_squares(errors, first).x)))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sizes", nargs="+", choices=SIZES, default=["between"])
    options.add_argument("--precision", choices=CPU_PRICES, default="bf16")
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--save", type=Path, help="keep the measured seconds here, and take those that are here")
    options.add_argument("--fit", action="store_true")
    arguments, loads, times = options.parse_args(), [], []
    saved = json.loads(arguments.save.read_text()) if arguments.save and arguments.save.exists() else {}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for size in arguments.sizes:
            for name, plan in plans(Path(folder), size, arguments.precision, arguments.set):
                load, pace, key = (
                    total_operations(plan, plan.table_runs),
                    of_this_machine(plan),
                    f"{name} {size} {arguments.precision}",
                )
                assert load is not None
                assert pace is not None
                saved[key] = saved.get(key) or measure(plan)
                loads.append(load)
                times.append(saved[key])
                print(f"{key:45} {saved[key]:6.2f} s, estimated {pace.seconds(load) / saved[key] - 1:+.0%}", flush=True)
                if arguments.save:
                    arguments.save.write_text(json.dumps(saved))
    if arguments.fit:
        print(astuple(fit(loads, times, CPU_PRICES[arguments.precision])), product_speed())


if __name__ == "__main__":
    main()
