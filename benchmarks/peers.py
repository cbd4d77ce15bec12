"""Whole runs beside the Si-Blurry authors' MVP and LAMDA-PILOT's L2P, in processor seconds on one thread.

Both sides get the same images, a ViT/16 of one size at 224 pixels, and equal batches, updates and evaluations: two
tasks of three classes, scored about as much as in the papers. Our sweep is of 8 learning rates, and a peer's is
its one run times 8.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import parser, show
from benchmarks.inputs import random_images, write_backbone, write_dataset, write_experiment
from clsweep.planning.capacity import cpu_has_bf16
from clsweep.store.files import Store
from clsweep.store.results import Results

CLASSES, TRAIN_PER_CLASS, BATCH, SWEEP = 6, 8, 8, 8
#: No evaluation falls on a task's end, where ours would use its work twice.
EVAL_EVERY = 13
#: LAMDA-PILOT would score twice after a fifth.
EPOCHS = 4
UPDATES = 3
#: The peers' classes are every tenth of their 100, as LAMDA-PILOT needs five to a task.
_LABEL_STEP = 10
#: With this seed, Si-Blurry gives each task three of those.
_EVEN_SEED = 3
_LAUNCHER = Path(__file__).with_name("peer_launcher.py")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}


@dataclass(frozen=True)
class Comparison:
    test_per_class: int
    #: How often a training image is trained on, and how often the peer embeds an image each time that it sees it.
    repeats: int
    embeddings: int
    #: From the peer's folder, a scratch folder and the scale: the peer's arguments, and our sections.
    settings: Callable[[Path, Path, int], tuple[list[str], dict[str, Any]]]


def mvp(_peer: Path, scratch: Path, scale: int) -> tuple[list[str], dict[str, Any]]:
    batch, every = scale * BATCH, scale * EVAL_EVERY
    theirs = (
        f"--mode mvp --model_name mvp --dataset cifar100 --n_tasks 2 --n 100 --m 0 --rnd_seed {_EVEN_SEED} --note peers"
        f" --opt_name adam --lr 5e-3 --batchsize {batch} --online_iter {UPDATES} --memory_size 0 --eval_period {every}"
        " --use_mask --use_contrastiv --use_afs --use_gsf"
    )
    tasks = np.arange(scale * CLASSES * TRAIN_PER_CLASS) % CLASSES // (CLASSES // 2)
    rows = "".join(f"{row},{tasks[row]}\n" for row in tasks.argsort(kind="stable"))
    (order := scratch / "order.csv").write_text(f"row,task\n{rows}")
    return theirs.split(), {
        "scenario": {"name": "file_stream", "samples": str(order)},
        "learner": "mvp",
        "train": {"batch_size": batch, "updates": UPDATES, "eval_every": every, "cutmix": 0, "augment": "autoaugment"},
    }


def l2p(peer: Path, scratch: Path, scale: int) -> tuple[list[str], dict[str, Any]]:
    first, released = _LABEL_STEP * CLASSES // 2, json.loads((peer / "exps" / "l2p.json").read_text())
    tasks = {"shuffle": False, "init_cls": first, "increment": 100 - first}
    theirs = released | tasks | {"device": [-1], "tuned_epoch": EPOCHS, "batch_size": scale * BATCH}
    (config := scratch / "l2p.json").write_text(json.dumps(theirs))
    return ["--config", str(config)], {
        "scenario": {"name": "cil", "tasks": 2},
        "learner": "l2p",
        "train": {"batch_size": scale * BATCH, "epochs": EPOCHS, "augment": "resized_crop"},
    }


COMPARISONS = {"si_blurry": Comparison(12, UPDATES, 1, mvp), "lamda_pilot": Comparison(4, EPOCHS, 2, l2p)}


def timed(command: list[Any], folder: Path, **environment: str) -> tuple[float, str]:
    """The processor's seconds, and the output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    variables = os.environ | _ONE_THREAD | environment
    ended = subprocess.run(list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stdout + ended.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, ended.stdout


def ours(sections: dict[str, Any], runs: int, precision: str, scratch: Path) -> tuple[float, int]:
    """The seconds of a command on an empty store, and the test images that each run scored."""
    rates = {"train.lr": [0.001 * (1 + number) for number in range(runs)]}
    table = {"tables": {"rates": {"rows": {"ours": {"train.precision": precision}}, "columns": rates}}}
    file, store = write_experiment(scratch / "ours.yaml", sections, table), scratch / f"store-{runs}-{precision}"
    command = [sys.executable, "-m", "clsweep", "run", file, "--in-process", "--store", store]
    spent, _ = timed(command, Path.cwd(), CLSWEEP_CACHE=f"{store}-cache")
    results = Results(Store(store))
    history, *_ = results.histories(results.results(results.outcomes().done).values())
    return spent, sum(sum(history.totals[: len(each.correct)]) for each in history.evaluations)


def compare(comparison: Comparison, peer: Path, timm: Path, width: int, scale: int, scratch: Path) -> dict[str, Any]:
    splits = random_images(CLASSES, scale * TRAIN_PER_CLASS, scale * comparison.test_per_class, side=32)
    arrays: dict[str, Any] = {f"{split}_pixels": pixels for split, (pixels, _) in splits.items()}
    arrays |= {f"{split}_labels": _LABEL_STEP * labels for split, (_, labels) in splits.items()}
    np.savez(scratch / "images.npz", **arrays)
    arguments, sections = comparison.settings(peer, scratch, scale)
    sections["dataset"] = write_dataset(scratch / "data", splits)
    sections["backbone"] = write_backbone(scratch / "vit", img_size=224, embed_dim=width, num_heads=width // 64)
    launch = [sys.executable, _LAUNCHER, peer / "main.py", width]
    imports, _ = timed([*launch, "--help"], scratch, PYTHONPATH=str(timm))
    theirs, output = timed([*launch, *arguments], scratch, PYTHONPATH=str(timm))
    trained, embedded = comparison.repeats * len(splits["train"][1]), int(output.split()[-1])
    figures: dict[str, Any] = {"the peer's seconds": round(theirs, 1), "of which imports": round(imports, 1)}
    for precision in ["fp32", *["bf16"] * cpu_has_bf16()]:  # both peers train in fp32
        (alone, scored), (sweep, _) = (ours(sections, runs, precision, scratch) for runs in (1, SWEEP))
        if embedded != comparison.embeddings * (trained + scored):
            sys.exit(
                f"The work differs: the peer embedded {embedded} images, for {trained} trained and {scored} scored."
            )
        figures["at equal precision" if precision == "fp32" else "by default"] = {
            "our seconds alone": round(alone, 1),
            "our seconds for the sweep": round(sweep, 1),
            "speed-up alone": round(theirs / alone, 2),
            "speed-up of the sweep": round(SWEEP * theirs / sweep, 2),
            "the same, had the peer imported once": round((SWEEP * (theirs - imports) + imports) / sweep, 2),
        }
    return figures | {"by default": figures.get("by default", "the same, as this CPU has no bf16")}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--si-blurry", type=Path, metavar="FOLDER", help="of moonjunyyy/Si-Blurry")
    options.add_argument("--lamda-pilot", type=Path, metavar="FOLDER", help="of sun-hailong/LAMDA-PILOT")
    options.add_argument(
        "--timm", type=Path, metavar="FOLDER", required=True, help="with timm 0.6, for the peers' path"
    )
    options.add_argument("--width", type=int, default=192, choices=[64, 192, 384, 768], help="ViT-B's is 768")
    options.add_argument("--scale", type=int, default=1, help="multiplies the images and the batch")
    arguments, figures = options.parse_args(), dict[str, Any]()
    folders = {name: folder.resolve() for name in COMPARISONS if (folder := getattr(arguments, name))}
    if not folders:
        options.error("name a peer's folder.")
    for name, folder in folders.items():
        with tempfile.TemporaryDirectory() as scratch:
            sizes = arguments.width, arguments.scale
            own = compare(COMPARISONS[name], folder, arguments.timm.resolve(), *sizes, Path(scratch))
        figures |= {f"{name}, {what}": value for what, value in own.items()}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
