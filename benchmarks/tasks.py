"""What ten times the tasks cost, each of one size and with the same test set.

A task is one update of a head on stored features, so that what the engine adds to it shows.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.choose import prepared_plan
from benchmarks.common import parser, seconds, show
from benchmarks.inputs import random_images, write_backbone, write_dataset, write_experiment
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.store.files import Store
from clsweep.store.results import Results

CLASSES, TASK = 100, 10


def seconds_of(folder: Path, backbone: dict[str, object], tasks: int) -> float:
    (own := folder / str(tasks)).mkdir()
    dataset = write_dataset(own / "data", random_images(CLASSES, tasks * TASK // CLASSES, 1, side=8))
    (order := own / "order.csv").write_text("row,task\n" + "".join(f"{n},{n // TASK}\n" for n in range(tasks * TASK)))
    sections = {
        "scenario": {"name": "file_tasks", "samples": str(order)},
        "learner": {"name": "linear_probe"},
        "train": {"augment": "none", "cutmix": 0, "epochs": 1, "batch_size": TASK, "logit_mask": "seen"},
    }
    file, store = (
        write_experiment(own / "e.yaml", {"dataset": dataset, "backbone": backbone}, sections),
        Store(own / "s"),
    )
    plan = prepared_plan(file, None, [], store)
    run, times = plan.bind(plan.experiment.tables[0].cells[0][0].run, seed=1), []
    for _ in range(2):  # the first stores the features
        Results(store).forget([run.key])
        times.append(seconds(partial(train_runs, [run], RunWriter(store))))
        assert Results(store).is_done(run.key), Results(store).failure(run.key)
    return times[-1]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--tasks", type=int, default=50, help="of the shorter run; a multiple of 10")
    arguments = options.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        os.environ["CLSWEEP_CACHE"] = str(Path(name, "cache"))
        backbone = write_backbone(Path(name, "vit"), img_size=8, patch_size=8, embed_dim=16, depth=1, num_heads=1)
        few, many = (seconds_of(Path(name), backbone, times * arguments.tasks) for times in (1, 10))
    figures = {f"seconds of {arguments.tasks} tasks": few, f"seconds of {10 * arguments.tasks} tasks": many}
    show(figures | {"ratio": many / few}, arguments.json)


if __name__ == "__main__":
    main()
