"""A sweep on the tiny world, driven from the login node as a user would drive it."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from clsweep.store.files import Store
from tests.kit import ONLINE
from tests.sweep.commands import outcomes

PACED = f"{Path(__file__).with_name('paced.py')}:Paced"
#: 96 images, two to a step and three updates to a step.
UPDATES = 144
#: Half of a node's memory in the clusters that tests start.
A_SHARE = ["--cpus-per-task=1", "--mem", "3900M"]


class Update(NamedTuple):
    number: int
    pid: int
    allocation: int
    host: str


def slurm(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options).strip()


def until(condition, what, seconds=600):
    """Seldom enough for Slurm's controller."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return result


class Sweep:
    def __init__(self, world, folder, files, settings):
        self.folder, self.store, self.job = folder, Store(folder / "store"), None
        folder.mkdir()
        for name in files:
            (folder / name).touch()
        own = {"learner.name": PACED, "learner.folder": str(folder), "train.batch_size": 2, "train.updates": 3}
        self.file = world.experiment(folder / "my sweep.yaml", ONLINE, own, seeds=[1], **settings)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, "TMPDIR": "/var/tmp", "CLSWEEP_STORE": str(self.store)}
        del self.environment["OMP_NUM_THREADS"]

    def start(self, *arguments):
        command = [sys.executable, "-m", "clsweep", *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **output)

    def clsweep(self, *arguments, status=0):
        process = self.start(*arguments)
        said, _ = process.communicate()
        assert process.returncode == status, said
        return said

    def submit(self, *options):
        self.job = re.search(r"Slurm job (\d+)", self.clsweep("submit", self.file.name, *options))[1]

    def sbatch(self, *arguments, **options):
        self.job = slurm("sbatch", "--parsable", *arguments, cwd=self.folder, env=self.environment, **options)

    def state(self, field="State"):
        return slurm("squeue", "--noheader", "--states=all", f"--jobs={self.job}", f"--Format={field}:200")

    def wait_for(self, *states):
        def reached():
            state = self.state()
            assert state in (*states, "PENDING", "RUNNING", "COMPLETING", "CONFIGURING"), state
            return state in states

        until(reached, f"job {self.job} to be {states}")

    def trains_in(self, allocation):
        def made():
            assert self.state() in ("PENDING", "RUNNING", "COMPLETING", "CONFIGURING")
            return len({each.number for each in self.updates() if each.allocation == allocation}) > 3

        until(made, f"updates in allocation {allocation}")

    def hurry(self):
        """Slurm keeps a requeued job waiting for two minutes."""
        self.wait_for("PENDING")
        time.sleep(2)  # a node refuses a job in the second in which it ended
        slurm("scontrol", "update", f"JobId={self.job}", "StartTime=now")

    def updates(self):
        logs = sorted(self.folder.glob("*.updates"))
        return [Update(*map(int, line.split()), log.stem) for log in logs for line in log.read_text().splitlines()]

    def checkpoints(self):
        return {path.name.partition(".")[0] for path in self.store.local_path("checkpoints").glob("*/*.safetensors")}

    def outcomes(self):
        return outcomes(self.file, self.store)

    @property
    def log(self):
        return (self.folder / f"slurm-{self.job}.out").read_text()

    def end(self):
        if self.job:
            subprocess.run(["scancel", "--quiet", self.job], check=False)
            until(lambda: self.state() not in ("RUNNING", "COMPLETING"), "the job to end")
            print(*(log.read_text() for log in self.folder.glob("slurm-*.out")))
