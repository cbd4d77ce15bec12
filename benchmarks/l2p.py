"""L2P here and in Avalanche, on ViT-B/16 at 224 with random weights. Only our side pays for augmentation."""

import subprocess
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks.common import DEVICE, parser, show
from benchmarks.engine import COHORT, Actions, Bench, Costs, fastest
from clsweep.engine.provenance import best_precision


def main() -> None:
    options = parser(__doc__)
    options.add_argument("python", help="the Python of an environment with avalanche-lib and timm 0.6")
    options.add_argument("--batch", type=int, default=32 if DEVICE.type == "cuda" else 4)
    options.add_argument("--rounds", type=int, default=6)
    arguments, precision = options.parse_args(), best_precision(DEVICE)
    torch.set_num_threads(1)
    command = [arguments.python, Path(__file__).with_name("avalanche_l2p.py"), str(arguments.batch), str(DEVICE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as avalanche:

        def ask(what: str) -> float:
            assert avalanche.stdin is not None and avalanche.stdout is not None
            print(what, file=avalanche.stdin, flush=True)
            return float(avalanche.stdout.readline())

        groups: dict[str, Actions] = {
            "avalanche": {"own_update": partial(ask, "update"), "own_test": partial(ask, "test")},
            "clsweep": Bench("l2p", precision, arguments.batch).engine(),
        }
        times = fastest(groups, arguments.rounds, time.perf_counter)
    theirs, ours = Costs(**times["avalanche"]).online(1), Costs(**times["clsweep"])
    figures = {
        "precision": precision,
        "speedup_alone": theirs / ours.online(1),
        "speedup_cohort8": theirs / ours.online(COHORT),
        **{
            f"ms an image, {side}": {name: round(1000 * cost / arguments.batch, 1) for name, cost in costs.items()}
            for side, costs in times.items()
        },
    }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
