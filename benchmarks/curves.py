"""Trains every configuration of a grid in `recorded/`, and writes their validation curves beside it.

Each grid is trained at its own size and with its profile `cheap`. The same command resumes.
"""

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
from clsweep.sweep.display import Display
from clsweep.sweep.preparation import prepare, wanted_by

RECORDED = Path(__file__).with_name("recorded")
ABOUT = (
    "A line is a configuration's values of `keys`, and by seed and scenario its anytime accuracies along the stream."
)


def record(plan: Plan, path: Path) -> None:
    prepare(plan, wanted_by(plan), Display(plain_console()))
    search, results = plan.experiment.search, plan.results
    assert search is not None
    grid = list(product(*([option.value for option in dimension.options] for dimension in search.space)))
    templates = [search.runs(dict(zip(search.keys, values, strict=True))) for values in grid]
    curves: list[list[list[list[float]]]] = [[] for _ in grid]
    for seed in plan.experiment.seeds:
        runs = [[plan.bind(run, seed, search.settings.validation) for run in own] for own in templates]
        done = results.results(run.key for own in runs for run in own)
        train_runs([run for own in runs for run in own if run.key not in done], RunWriter(plan.store))
        for by_seed, own in zip(curves, runs, strict=True):
            histories = results.histories(results.results([run.key])[run.key] for run in own)
            by_seed.append([[round(h.accuracy(e) or 0, 1) for e in h.evaluations if not e.task_end] for h in histories])
        lines = ",\n".join(json.dumps(line, separators=(",", ":")) for line in zip(grid, curves, strict=True))
        head = json.dumps({"about": ABOUT, "keys": search.keys}).removesuffix("}")
        path.write_text(f'{head}, "curves": [\n{lines}\n]}}\n')


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("grids", nargs="*", default=[path.stem for path in sorted(RECORDED.glob("*.yaml"))])
    options.add_argument("--sizes", nargs="+", default=["full", "cheap"], choices=["full", "cheap"])
    options.add_argument("--store", default=DEFAULT_URL)
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = options.parse_args()
    torch.set_num_threads(1)
    for name, size in product(arguments.grids, arguments.sizes):
        profile = None if size == "full" else size
        experiment = load_experiment(RECORDED / f"{name}.yaml", profile=profile, overrides=arguments.set)
        record(Plan(experiment, Store(arguments.store)), RECORDED / f"{name}.{size}.json")


if __name__ == "__main__":
    main()
