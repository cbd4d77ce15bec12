"""Small sweeps, trained in process, and all that MLflow shows of them."""

import io
from contextlib import contextmanager, suppress
from itertools import count
from unittest.mock import patch

from clsweep.cli.tracking import fill_mlflow
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.sweep.driver import Driver, Options
from clsweep.tracking.location import connect
from clsweep.tracking.notes import NOTE
from clsweep.tracking.tracker import Tracker
from clsweep.tracking.writer import search_runs

QUICK = {"scenario.tasks": 2, "train.eval_every": 48, "train.updates": 1, "train.batch_size": 24}
OUTLINE = {"seeds": [1], "resources": {"cpus_per_worker": 1, "checkpoint_seconds": 0}}
TABLE = {"tables": {"parts": {"rows": {"Baseline": {"learner.mask": False}, "MVP": {}}}}}
SPACE = {"train.lr": {"low": 1e-3, "high": 0.1, "log": True}}
SEARCH = {"search": {"space": SPACE, "trials": 4, "finalists": 1, "final_seeds": 1}}


def experiment(world, path, outline=TABLE, settings=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    return world.experiment(path, QUICK, settings or {}, **OUTLINE | outline)


def drive(file, store, *overrides, profile=None, **options):
    """Gives what it printed."""
    console = plain_console(file=io.StringIO(), width=1000)
    with suppress(KeyboardInterrupt):
        plan = Plan(load_experiment(file, profile, overrides), store)
        Driver(plan, Options(in_process=True, **options), console).run()
    return console.file.getvalue()


@contextmanager
def at_each_event(action):
    """Calls `action(tracker, number)` once the event is in the store, as it would be a few seconds later."""
    observe, numbers = Tracker.observe, count(1)

    def observing(tracker, event):
        observe(tracker, event)
        tracker._save()
        action(tracker, next(numbers))

    with patch.object(Tracker, "observe", observing):
        yield


def interrupt(at):
    def action(_, number):
        if number == at:
            raise KeyboardInterrupt

    return at_each_event(action)


@contextmanager
def killed():
    """The command's record is left as by a process that has gone without a word."""

    def vanish(tracker, *_):
        tracker.command.process = tracker.command.process | {"born": 0}
        tracker._save()
        tracker._is_over.set()
        tracker._syncer.join()

    with patch.object(Tracker, "close", vanish):
        yield


def runs_in(client, name):
    """By clsweep's key. Each is there once."""
    runs = list(search_runs(client, [client.get_experiment_by_name(name).experiment_id]))
    by_key = {run.data.tags["clsweep.id"]: run for run in runs if "clsweep.id" in run.data.tags}
    assert len(by_key) == sum("clsweep.id" in run.data.tags for run in runs)
    return by_key


def shown(store, uri=None, only=None):
    """By experiment and key, all that a run shows but for MLflow's own ids and the store's address."""
    client, found = connect(store, uri), {}
    for name in only or (each.name for each in client.search_experiments() if each.name != "Default"):
        runs = runs_in(client, name)
        keys = {run.info.run_id: key for key, run in runs.items()}
        for key, run in runs.items():
            tags, run_id = dict(run.data.tags), run.info.run_id
            del tags["clsweep.sync"]
            tags[NOTE] = tags[NOTE].partition("-->")[2].replace(str(store), "STORE")
            tags["mlflow.parentRunId"] = keys[tags["mlflow.parentRunId"]] if "mlflow.parentRunId" in tags else None
            curves = (point for metric in run.data.metrics for point in client.get_metric_history(run_id, metric))
            found.setdefault(name, {})[key] = {
                "info": (run.info.run_name, run.info.status, run.info.start_time, run.info.end_time),
                "tags": tags,
                "params": run.data.params,
                "points": sorted((point.key, point.step, point.value) for point in curves),
                "data": [(each.dataset.name, each.dataset.digest) for each in run.inputs.dataset_inputs],
                "files": [(each.path, each.file_size) for each in client.list_artifacts(run_id)] * (key == "sweep"),
            }
    return found


def rebuilt(store):
    """What `sync` shows in an empty database."""
    store.remove("mlflow")
    fill_mlflow(store, None)
    return shown(store)
