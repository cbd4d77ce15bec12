"""Score an experiment's tables on validation data and on seeds that no table reports: how the profiles were chosen.

The test set is not opened. Each `--try KEY=A,B` multiplies the runs by its values.
"""

import itertools
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.common import parser, show
from clsweep.backbones.prepare import prepare_backbone
from clsweep.data.prepare import prepare_dataset
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan, unique
from clsweep.runs.run import Run
from clsweep.store.files import DEFAULT_URL, Store
from clsweep.store.results import Results

VALIDATION = 0.2


def prepared_plan(file: Path, profile: str | None, overrides: list[str], store: Store) -> Plan:
    experiment = load_experiment(file, profile, ["train.precision=fp32", *overrides])
    for run in Plan(experiment, store).templates():
        plan = Plan(experiment, store)
        if plan.manifest(run.dataset) is None:
            prepare_dataset(store, run.dataset)
        if run.learner.uses_vit and plan.weights(run.backbone) is None:
            prepare_backbone(store, run.backbone)
    return Plan(experiment, store)


def cells(plan: Plan, rows: list[str] | None, seeds: list[int]) -> dict[str, list[Run]]:
    return {
        " ".join(filter(None, [table.name, row.label, column.label])): [
            plan.bind(cell.run, seed, VALIDATION) for seed in seeds
        ]
        for table in plan.experiment.tables
        for row, own in zip(table.rows, table.cells, strict=True)
        for column, cell in zip(table.columns, own, strict=True)
        if rows is None or row.label in rows
    }


def scores(store: Store, runs: list[Run]) -> str:
    results = Results(store)
    if not all(results.is_done(run.key) for run in runs):
        return "failed"
    metrics = [result["metrics"] for result in results.results(run.key for run in runs).values()]
    known = [name for name in ("a_auc", "a_avg", "a_last") if metrics[0].get(name) is not None]
    return "  ".join(f"{name} {fmean(each[name] for each in metrics):.1f}" for name in known)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("file", type=Path)
    options.add_argument("--profile")
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--try", action="append", default=[], dest="tried", metavar="KEY=A,B")
    options.add_argument("--rows", nargs="+", help="only the rows with these labels")
    options.add_argument("--seeds", nargs="+", type=int, default=[101])
    options.add_argument("--store", default=DEFAULT_URL)
    arguments = options.parse_args()
    torch.set_num_threads(1)
    store, runs = Store(arguments.store), dict[str, list[Run]]()
    axes = [[f"{each.partition('=')[0]}={v}" for v in each.partition("=")[2].split(",")] for each in arguments.tried]
    for choice in itertools.product(*axes):
        plan = prepared_plan(arguments.file, arguments.profile, [*arguments.set, *choice], store)
        runs |= {" ".join([name, *choice]): own for name, own in cells(plan, arguments.rows, arguments.seeds).items()}
    train_runs(unique(run for own in runs.values() for run in own), RunWriter(store))
    show({name: scores(store, runs[name]) for name in sorted(runs)}, arguments.json)


if __name__ == "__main__":
    main()
