"""`clsweep` as a real process, and the means to stop it at a chosen update."""

import os
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from tests.kit import outcome
from tests.servers import wait_for

GATED = f"{Path(__file__).with_name('gated.py')}:Gated"


class Command:
    """Everything that it starts inherits a mark, so it can be found, and ended by id, even as an orphan."""

    def __init__(self, *arguments, **environment):
        self.mark, self.log = uuid.uuid4().hex, tempfile.TemporaryFile("w+")  # noqa: SIM115
        # Ray's process titles would overwrite the environment that the mark is read from.
        environment = {**os.environ, **environment, "CLSWEEP_TEST_MARK": self.mark, "SPT_NOENV": "1"}
        command = [sys.executable, "-m", "clsweep", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=self.log, stderr=subprocess.STDOUT, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        print(self.output)
        self.log.close()

    @property
    def output(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def processes(self, title=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("CLSWEEP_TEST_MARK") == self.mark and title in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def wait(self):
        return self.process.wait(600)


class Gate:
    def __init__(self, folder, *holds):
        self.folder = folder
        folder.mkdir()
        for name in ["log", *(f"hold-{update}" for update in holds)]:
            (folder / name).touch()

    def log(self):
        """The update and the process id of each update made."""
        return [tuple(map(int, line.split())) for line in (self.folder / "log").read_text().splitlines()]

    def reached(self, update, command):
        """Wait until a worker is held at this update, and give that worker."""

        def held():
            assert command.process.poll() is None, command.output
            return [pid for made, pid in self.log() if made == update and psutil.pid_exists(pid)]

        return psutil.Process(wait_for(held, f"update {update}")[-1])

    def open(self, update):
        (self.folder / f"hold-{update}").unlink()


def outcomes(file, store):
    report = Report(Plan(load_experiment(file), store))
    assert report.is_complete
    return {run.id: outcome(store, run.id) for run in report.runs}


def assert_mlflow_holds_each_run_once(client, title, expected):
    runs = client.search_runs([client.get_experiment_by_name(title).experiment_id])
    assert Counter(run.data.tags["clsweep.id"] for run in runs) == Counter(["sweep", *expected])
    for run in runs:
        assert run.info.status == "FINISHED"
        if run.data.tags["kind"] != "sweep":
            stored = expected[run.data.tags["clsweep.id"]]
            curve = client.get_metric_history(run.info.run_id, "anytime_accuracy")
            assert sorted(point.step for point in curve) == [e.samples for e in stored.evaluations if not e.task_end]
            assert [p.value for p in client.get_metric_history(run.info.run_id, "a_last")] == [stored.metrics["a_last"]]
            assert "mlflow.parentRunId" not in run.data.tags  # MLflow would fold it away
