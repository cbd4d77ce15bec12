"""The command line. Only the process that runs the steps imports torch."""

import shutil
import signal
import sys
import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections import Counter
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from benchmarks.gpu.ledger import Ledger
from benchmarks.gpu.runner import run_steps, supervise
from clsweep.backbones.settings import DEFAULT_BACKBONE
from clsweep.errors import InputError
from clsweep.store.cache import cache_folder

_MORE_TO_DO, _INTERRUPTED = 3, 130


def main(description: str | None) -> int:
    parser = ArgumentParser("python -m benchmarks.gpu", description=description, formatter_class=RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("gpu.json"), help="the results, and where to go on from")
    parser.add_argument("--store", help="a store that holds CIFAR-100 and the backbone, for the papers' rows")
    parser.add_argument(
        "--backbone", default=DEFAULT_BACKBONE, help="its name in that store, or its folder's full path (%(default)s)"
    )
    parser.add_argument("--seconds", type=float, default=520, help="the longest that this call may take (%(default)s)")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="of steps' names, as in 'speed/*'")
    parser.add_argument("--retry", action="store_true", help="repeat the steps that failed or were wrong")
    parser.add_argument("--toy", dest="size", action="store_const", const="toy", default="paper", help="needs no GPU")
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("--seconds must be above 0.")
    ledger, deadline = Ledger(options.output), time.time() + options.seconds
    try:
        ledger.open(options.size)
    except InputError as error:
        parser.error(str(error))
    if options.retry:
        again = [name for name in ledger.having("failed", "wrong") if _is_chosen(name, options)]
        ledger.record({name: {"status": "waiting"} for name in again})
    folder = cache_folder().absolute() / "gpu-benchmark" / ledger.read()["id"]
    try:
        if not supervise(ledger, partial(_work, options, folder, deadline), deadline):
            return InputError.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    if not ledger.having("waiting", "unfinished"):
        shutil.rmtree(folder, ignore_errors=True)
    statuses = Counter(entry["status"] for name, entry in ledger.entries.items() if _is_chosen(name, options))
    print(f"{options.output}: {', '.join(f'{count} {status}' for status, count in statuses.items()) or 'no step'}.")
    if statuses["waiting"] or statuses["unfinished"] or not statuses:
        print("Run the same command again to go on.")
        return _MORE_TO_DO
    return 1 if statuses["failed"] or statuses["wrong"] else 0


def _work(options: Namespace, folder: Path, deadline: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process ends this one
    import torch

    from benchmarks.common import DEVICE
    from benchmarks.gpu.bench import SIZES, Bench
    from benchmarks.gpu.steps import all_steps

    if DEVICE.type != "cuda" and options.size != "toy":
        sys.exit("There is no CUDA device. --toy, with another --output, runs the same steps small on a CPU.")
    torch.set_num_threads(min(torch.get_num_threads(), 4))  # a GPU's share in `clsweep run`
    bench = Bench(SIZES[options.size], Ledger(options.output), folder, deadline)
    steps = [step for step in all_steps(bench, options) if _is_chosen(step.name, options)]
    if not steps:
        sys.exit(f"--only matches none of: {', '.join(step.name for step in all_steps(bench, options))}.")
    folder.mkdir(parents=True, exist_ok=True)
    run_steps(bench.ledger, steps, bench, deadline, options.seconds)


def _is_chosen(name: str, options: Namespace) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in options.only)
