"""Trains every configuration of `curves.yaml`, and writes their validation curves to `curves.json`."""

import argparse
import json
from itertools import product
from pathlib import Path

import torch

from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.store.files import DEFAULT_URL, Store
from clsweep.store.results import Results
from clsweep.sweep.display import Display
from clsweep.sweep.preparation import prepare, wanted_by

GRID = Path(__file__).with_suffix(".yaml")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--store", default=DEFAULT_URL)
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = options.parse_args()
    plan = Plan(load_experiment(GRID, overrides=arguments.set), Store(arguments.store))
    prepare(plan, wanted_by(plan), Display(plain_console()))
    search, [seed], results = plan.experiment.search, plan.experiment.seeds, Results(plan.store)
    assert search is not None
    grid = list(product(*([option.value for option in dimension.options] for dimension in search.space)))
    runs = [
        [
            plan.bind(run, seed, search.settings.validation)
            for run in search.runs(dict(zip(search.keys, values, strict=True)))
        ]
        for values in grid
    ]
    torch.set_num_threads(1)
    train_runs([run for own in runs for run in own], RunWriter(plan.store))
    lines = []
    for values, own in zip(grid, runs, strict=True):
        histories = results.histories(results.results(run.key for run in own).values())
        anytime = [[round(h.accuracy(each) or 0, 2) for each in h.evaluations if not each.task_end] for h in histories]
        lines.append(json.dumps([values, anytime], separators=(",", ":")))
    about = (
        "For each configuration: its values of `keys`, and each scenario's anytime accuracies, evenly along the stream."
    )
    head = json.dumps({"format": 1, "about": about, "keys": search.keys}).removesuffix("}")
    GRID.with_suffix(".json").write_text(head + ', "curves": [\n' + ",\n".join(lines) + "\n]}\n")


if __name__ == "__main__":
    main()
