"""What 100 values of RanPAC's λ cost beside one run, as a search and as a table.

Each is a `clsweep run --in-process` on stored features, without its imports. At `--scale 1` it has the paper's sizes:
10,000 random features of 768, and ten tasks from 100 classes of 500 images. A lower scale shrinks all of those but the
tasks alike, which keeps the proportions of the algebra.
"""

import io
import os
import tempfile
import threading
import time
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from benchmarks.common import parser, show
from benchmarks.inputs import random_images, write_backbone, write_dataset, write_experiment
from clsweep.cli import app
from clsweep.engine.checkpoints import serialize
from clsweep.learners.base import Setup
from clsweep.learners.prototypes.ranpac import RanPAC
from clsweep.learners.prototypes.settings import RanPACSettings
from clsweep.store.files import Store
from clsweep.train_settings import TrainSettings

VALUES, FEATURES, WIDTH, CLASSES = 100, 10_000, 768, 100
_SPACE = {"learner.lambda": {"low": 1, "high": 1e8, "log": True}}
_COLUMNS = {"learner.lambda": [float(f"{each:.3g}") for each in np.logspace(0, 8, VALUES)]}
CASES: dict[str, dict[str, Any]] = {
    "one λ": {},
    "auto": {"learner.lambda": "auto"},
    "search": {"search": {"trials": VALUES, "space": _SPACE, "finalists": 1, "final_seeds": 1}},
    "table": {"tables": {"lambda": {"rows": {"RanPAC": {}}, "columns": _COLUMNS}}},
}


def run(file: Path, store: Store) -> dict[str, float]:
    """Its processor time, and the most that its checkpoints and models took."""
    sizes, has_ended, before = [0], threading.Event(), set(store.sizes("models"))

    def look() -> None:
        held = store.sizes("checkpoints") | store.sizes("models")
        sizes.append(sum(size for path, size in held.items() if path not in before))

    def watch() -> None:
        while not has_ended.wait(0.25):
            look()

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    with redirect_stdout(io.StringIO()) as output:
        status = app(["run", str(file), "--in-process", "--store", str(store)], standalone_mode=False)
    spent = time.process_time() - start
    has_ended.set()
    look()
    assert not status, output.getvalue()
    models = len(store.sizes("models").keys() - before)
    store.remove("checkpoints")
    return {"seconds": round(spent, 1), "most MB": round(max(sizes) / 1e6), "models": models}


def files_at_full_size(algebra: str) -> dict[str, float]:
    """In MB. Their sizes do not depend on the images."""
    setup = Setup(SimpleNamespace(width=WIDTH), CLASSES, 10, True, 224, TrainSettings())  # type: ignore[arg-type]
    learner = RanPAC(RanPACSettings.from_values({"name": "ranpac", "lambda": 1, "algebra": algebra}), setup)
    learner.absorb(torch.randn(1, WIDTH), torch.ones(1, CLASSES))
    learner.fitted.fold(learner.project)
    state = learner.state_dict()
    matrix = {name: each for name, each in state.items() if name.startswith(learner.rebuildable)}
    model = {name: each for name, each in state.items() if not name.startswith(learner.training_only)}
    return {"the shared matrix": len(serialize(matrix)) / 1e6, "a model": len(serialize(model)) / 1e6}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--scale", type=float, default=0.3)
    options.add_argument("--algebra", choices=["fp64", "fp32"], default="fp64")
    options.add_argument("--cases", nargs="+", choices=list(CASES)[1:], default=list(CASES)[1:])
    arguments, figures = options.parse_args(), dict[str, Any]()
    features, width, classes = (round(arguments.scale * each) for each in (FEATURES, WIDTH, CLASSES))
    with tempfile.TemporaryDirectory() as name:
        folder, store = Path(name), Store(Path(name, "store"))
        os.environ["CLSWEEP_CACHE"] = str(folder / "cache")
        common = {
            "dataset": write_dataset(folder / "data", random_images(classes, 500, 100, side=16)),
            "backbone": write_backbone(
                folder / "vit", img_size=16, patch_size=8, embed_dim=width, depth=1, num_heads=1
            ),
            "scenario": {"name": "cil", "tasks": 10},
            "train": {"augment": "none", "precision": "fp32"},
        }
        run(write_experiment(folder / "features.yaml", common, {"learner": "simplecil"}), store)
        learner = {"name": "ranpac", "projection_size": features, "algebra": arguments.algebra}
        for number, case in enumerate(["one λ", *arguments.cases]):
            sections = {"learner.lambda": 1e4, "seeds": [number]} | CASES[case]  # no case finds another's run
            sections["learner"] = learner | {"lambda": sections.pop("learner.lambda")}
            figures[case] = run(write_experiment(folder / f"{number}.yaml", common, sections), store)
    for case in figures.keys() & {"search", "table"}:
        for one in figures.keys() & {"one λ", "auto"}:
            figures[case][f"runs of {one}"] = round(figures[case]["seconds"] / figures[one]["seconds"], 2)
    show(figures | {"MB of a file at 10,000 features": files_at_full_size(arguments.algebra)}, arguments.json)


if __name__ == "__main__":
    main()
