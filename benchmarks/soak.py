"""Kill a sweep's workers, trials and driver at random moments, and compare its results with an unbroken sweep's."""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import parser, show
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.store.files import Store
from clsweep.tracking.location import connect

EXPERIMENT = """
name: soak
dataset: {name: digits, test_per_class: 5}
backbone: {name: facebook/dinov2-small, image_size: 28}
train: {batch_size: 8, updates: 1, buffer: 50, eval_every: 200}
resources: {cpus_per_worker: 1, cohort_size: 2, checkpoint_seconds: 0.5}
seeds: [1, 2]
tables: {soak: {grid: {learner.gamma: [1, 2]}}}
"""


class Sweep:
    def __init__(self, file: Path, store: Store) -> None:
        self.file, self.store = file, store

    def start(self, *flags: str) -> None:
        command = [sys.executable, "-m", "clsweep", "run", str(self.file), "--store", str(self.store), *flags]
        self.driver = psutil.Popen(command, stdout=subprocess.DEVNULL)

    def checkpoints(self) -> set[Path]:
        return set(self.store.local_path("checkpoints").glob("*/*.safetensors"))

    def wait_for_progress(self) -> bool:
        """False once the sweep has ended."""
        before = self.checkpoints()
        while self.driver.poll() is None and self.checkpoints() <= before:
            time.sleep(0.05)
        return self.driver.poll() is None

    def kill(self, victim: str, chance: random.Random) -> bool:
        family = self.driver.children(recursive=True)
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
            for orphan in psutil.wait_procs(family, timeout=3)[1]:  # Ray's agents linger for a minute
                with suppress(psutil.NoSuchProcess):
                    orphan.kill()
            self.start()
            return True
        with suppress(psutil.NoSuchProcess, IndexError):
            chance.choice([each for each in family if "ray::JobTrial" in " ".join(each.cmdline())]).kill()
            return True
        return False

    def outcomes(self) -> dict[str, object]:
        """Each run's counts, losses and trained tensors."""
        report = Report(Plan(load_experiment(self.file), self.store))
        results = report.results.values()
        return {
            result["id"]: ([(each.correct, each.loss) for each in history.evaluations], report.store.model(result))
            for result, history in zip(results, report.store.histories(results), strict=True)
        }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--kills", type=int, default=20)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    chance, kills = random.Random(arguments.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "soak.yaml")
        file.write_text(EXPERIMENT)
        broken, unbroken = (Sweep(file, Store(Path(folder, name))) for name in ("broken", "unbroken"))
        started = time.monotonic()
        broken.start()
        while kills.total() < arguments.kills and broken.wait_for_progress():
            time.sleep(chance.uniform(0, 1.5))
            victim = chance.choices(["worker", "driver"], [3, 1])[0]
            kills[victim] += broken.kill(victim, chance)
        exit_code, seconds = broken.driver.wait(), time.monotonic() - started
        unbroken.start()
        unbroken.driver.wait()
        expected, actual = unbroken.outcomes(), broken.outcomes()
        client = connect(broken.store, None)
        logged = client.search_runs([client.get_experiment_by_name("soak").experiment_id], "tags.seed != ''")
        figures = {
            "kills": dict(kills),
            "exit_code": exit_code,
            "runs": len(expected),
            "runs_bit_identical": sum(actual.get(run_id) == outcome for run_id, outcome in expected.items()),
            "runs_in_mlflow": len(logged),
            "checkpoints_left": len(broken.checkpoints()),
            "seconds": seconds,
            "seconds_unbroken": time.monotonic() - started - seconds,
        }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
