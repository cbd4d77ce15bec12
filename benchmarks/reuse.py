"""What a head costs on full CIFAR-100 once its features are stored, as a share of the first run that computes them.

Each cost is the processor time of a whole `clsweep run --in-process`. A first run costs that and the features, whose
time is scaled up from two test shards. The store must hold the features already, as after `benchmarks.published`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from ruamel.yaml import YAML

from benchmarks.choose import prepared_plan
from benchmarks.commands import measure
from benchmarks.common import DEVICE, parser, seconds, show
from benchmarks.published import FILE
from clsweep.engine.train import ModelContext
from clsweep.store.files import DEFAULT_URL, Store

IMAGES, TRIALS = 60_000, 100
PROBE = {
    "scenario": {"name": "si_blurry"},
    "learner": {"name": "linear_probe", "head": "cosine"},
    "train": {"augment": "none", "test_view": "crop", "normalize": "none", "logit_mask": "batch", "cutmix": 0},
}
SEARCH = {"trials": TRIALS, "space": {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}}}
CASES: dict[str, dict[str, Any]] = {
    "simplecil": {"learner": "simplecil"},
    "ranpac": {"learner": {"name": "ranpac", "algebra": "fp32"}},
    "probe": PROBE,
    "search": PROBE | {"search": SEARCH},
}


def seconds_of_features(overrides: list[str], store: Store) -> float:
    plan = prepared_plan(FILE, None, overrides, store)
    run = plan.bind(plan.experiment.tables[0].cells[0][0].run, seed=1)
    _, features = ModelContext.load(store, run, DEVICE).open(store, run, "test", DEVICE)
    assert features is not None
    rows = torch.cat(features.shards[:2])
    features._compute(rows[:8], "features")  # loads the backbone
    return seconds(lambda: features._compute(rows, "features")) * IMAGES / len(rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--store", default=DEFAULT_URL)
    arguments = options.parse_args()
    torch.set_num_threads(1)
    published = YAML(typ="safe").load(FILE)
    shared = {key: published[key] for key in ("dataset", "backbone", "scenario", "train")}
    shared |= {"seeds": [1], "resources": {"cpus_per_worker": 1}}
    flags = ["--in-process", "--fresh", "--store", arguments.store, *(f"--set={each}" for each in arguments.set)]
    features = seconds_of_features(arguments.set, Store(arguments.store))
    figures: dict[str, Any] = {"seconds of the features": features}
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.cases:
            (file := Path(folder, f"{case}.yaml")).write_text(json.dumps(shared | CASES[case]))
            cost = measure("run", file, *flags)["cpu_seconds"]
            figures[case] = {"seconds": cost, "share of itself and the features": round(cost / (cost + features), 4)}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
