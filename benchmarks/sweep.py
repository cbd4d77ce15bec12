"""A whole sweep through `clsweep run`, into an empty store: its start, its length and its ETA, each as a ratio.

The start is set against a bare Ray with one actor that imports torch and timm. The length is set against plain Ray
Tune with one trial for each run. Both sides use this engine, and Tune finds its data prepared and its imports done.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import DEVICE, parser, show
from clsweep.backends.ray.session import (
    LOOPBACK,
    OBJECT_STORE_BYTES,
    end_processes,
    environment,
    guarded_home,
    ray_session,
)
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.engine.workers import Workers
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.runs.run import Run
from clsweep.store.cache import scratch_folder
from clsweep.store.files import Store
from clsweep.store.results import Results

ABLATION = Path(__file__).parents[1] / "experiments" / "mvp_ablation.yaml"
#: Tune gets the settings that it has under clsweep: no loggers, and no table.
AS_OURS = {"RAY_AIR_NEW_OUTPUT": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_GLOBAL_CHECKPOINT_S": "86400"}
ON_GPU = DEVICE.type == "cuda"
#: It starts as clsweep's own Ray does: on loopback, with the guarded home and no dashboard.
BARE_RAY = f"""
import time, ray

@ray.remote(num_cpus=1)
class Worker:
    def ready(self):
        import timm, torch

ray.init("local", include_dashboard=False, object_store_memory={OBJECT_STORE_BYTES}, logging_level="critical")
worker = Worker.remote()
ray.get(worker.ready.remote())
print(time.time(), flush=True)
"""
#: ETAs are judged between these shares of the work. Later, a second's error is a large part of what is left.
ETA_FROM, ETA_UNTIL = 0.1, 0.5


def last_line(*arguments: object) -> tuple[float, Any]:
    """When Python was started with these arguments, and the JSON that it printed last."""
    started = time.time()
    done = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    *said, last = done.stdout.splitlines() or [""]
    print(*said, sep="\n", file=sys.stderr)
    done.check_returncode()
    return started, json.loads(last)


def seconds_for_a_bare_ray() -> float:
    with scratch_folder() as scratch, environment(LOOPBACK | {"RAY_TMPDIR": str(scratch)}), guarded_home(scratch):
        try:
            started, ready = last_line("-c", BARE_RAY)
        finally:
            end_processes(scratch, [])
    return float(ready - started)


def eta_figures(states: list[tuple[float, float, float | None]]) -> dict[str, float]:
    """Each ETA over the time that the training really had left."""
    end = states[-1][0]
    ratios = [eta / (end - at) for at, share, eta in states if ETA_FROM <= share <= ETA_UNTIL and eta is not None]
    if not ratios:
        return {}
    return {"eta_to_truth_at_a_tenth": ratios[0], "eta_to_truth_worst": max(ratios, key=lambda each: abs(each - 1))}


def plain_tune(runs: list[Run], store: Store) -> None:
    def train(config: dict[str, Any]) -> dict[str, int]:
        torch.set_num_threads(1)
        train_runs([runs[config["run"]]], RunWriter(store, Workers(DEVICE)))
        return config

    with environment(AS_OURS), ray_session(None) as scratch:
        from ray import tune

        tune.Tuner(
            tune.with_resources(train, {"cpu": 1, "gpu": int(ON_GPU)}),
            param_space={"run": tune.grid_search(list(range(len(runs))))},
            run_config=tune.RunConfig(storage_path=str(scratch), verbose=0),
        ).fit()


def share_outside_training(report: Report, seconds: float) -> float:
    """Of all the machine's time. A core or GPU that waits for the last job to end counts as outside."""
    busy = sum(
        result["seconds"] * result["provenance"]["workers"] * (1 if ON_GPU else result["provenance"]["threads"])
        for result in report.results.values()
    )
    return 1 - busy / seconds / (torch.cuda.device_count() if ON_GPU else os.cpu_count() or 1)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("file", nargs="?", type=Path, default=ABLATION)
    options.add_argument("--profile", default="demo")
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--store", type=Path, help="a new folder, to keep the results in")
    options.add_argument("--no-baseline", action="store_true", help="skip plain Ray Tune")
    arguments = options.parse_args()
    if arguments.store and arguments.store.exists():
        options.error(f"{arguments.store} exists, and its finished runs would not be timed.")
    experiment = load_experiment(arguments.file, arguments.profile, arguments.set)
    with tempfile.TemporaryDirectory() as folder:
        store, second = Store(arguments.store or Path(folder, "clsweep")), Store(Path(folder, "plain"))
        flags = ["--profile", arguments.profile, "--store", str(store), *(f"--set={each}" for each in arguments.set)]
        bare = seconds_for_a_bare_ray()
        started, timeline = last_line("-m", "benchmarks.timeline", "run", arguments.file, *flags)
        seconds, report = time.time() - started, Report(Plan(experiment, store))
        figures = {
            "runs": len(report.runs),
            "seconds": seconds,
            "seconds_to_first_update": timeline["first_update"] - started,
            "seconds_after_training": started + seconds - timeline["states"][-1][0],
            "seconds_bare_ray": bare,
            "share_outside_training": share_outside_training(report, seconds),
            "first_update_to_bare_ray": (timeline["first_update"] - started) / bare,
            **eta_figures(timeline["states"]),
        }
        if not arguments.no_baseline:
            for prepared in ("datasets", "backbones"):
                shutil.copytree(store.local_path(prepared), second.local_path(prepared))
            started = time.monotonic()
            plain_tune(report.runs, second)
            plain_seconds, plain = time.monotonic() - started, Results(second).results(report.results)
            figures |= {
                "seconds_plain_tune": plain_seconds,
                "speedup": plain_seconds / seconds,
                "identical": all(plain[key]["metrics"] == each["metrics"] for key, each in report.results.items()),
            }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
