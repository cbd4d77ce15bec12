"""The Python API: what the command line does, with results as DataFrames."""

import json
import os
import warnings
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pandas as pd

from clsweep.errors import InputError
from clsweep.experiment import file
from clsweep.maintenance.catalogue import Catalogue
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.report.model import Report
from clsweep.report.places import placed_runs
from clsweep.search.state import SearchState
from clsweep.store.files import DEFAULT_URL, Store
from clsweep.sweep.display import Display
from clsweep.sweep.driver import Driver, Options
from clsweep.sweep.preparation import prepare_all, unchecked

if TYPE_CHECKING:
    import optuna

    from clsweep.engine.predictor import TrainedModel

Location = str | os.PathLike[str]


class Experiment:
    """An experiment file against a store. Made by `load_experiment`."""

    def __init__(self, experiment: file.ExperimentSpec, store: Store) -> None:
        self._planned = plan = Plan(experiment, store)
        if not unchecked(plan):  # else `run` checks, once it has read those sources again
            plan.check(will_train=False)

    def run(
        self,
        *,
        address: str | None = None,
        mlflow: str | None = None,
        in_process: bool = False,
        fresh: bool = False,
        max_hours: float | None = None,
        quiet: bool = False,
    ) -> pd.DataFrame:
        """Train what the store lacks, and give `results()`. The arguments are `clsweep run`'s flags."""
        options = Options(address, mlflow, in_process, fresh, max_hours)
        return _results(Driver(self._plan(), options, plain_console(quiet=quiet)).run())

    def prepare(self, *, quiet: bool = False) -> None:
        """Put the data and the weights into the store, after which `run` needs no network."""
        with closing(Display(plain_console(quiet=quiet))) as display:
            prepare_all(self._plan(), display)

    def results(self) -> pd.DataFrame:
        """Each run's `id`, `name`, `seed`, `split`, `status`, `table`, `row`, `column`, metrics and dotted settings.

        A run is listed once for each cell that shows it. One in no cell has the table `trials` or `untuned`.
        """
        return _results(Report(self._plan()))

    def curves(self) -> pd.DataFrame:
        """A row for each evaluation of each finished run, with a column for each scalar that a learner logged."""
        report = Report(self._plan())
        rows = [
            (result["id"], each.samples, each.task, each.task_end, history.accuracy(each), each.loss, each.scalars)
            for result, history in report.store.with_histories(report.results.values())
            for each in history.evaluations
        ]
        curves = pd.DataFrame(
            [row[:-1] for row in rows], columns=["id", "samples", "task", "task_end", "accuracy", "loss"]
        )
        return curves.join(pd.DataFrame([row[-1] for row in rows]))

    def loss_curves(self) -> pd.DataFrame:
        """The training loss within the tasks of each finished task-aware run, and the numbers that it logged."""
        report = Report(self._plan())
        rows = [
            (result["id"], updates, point.task, point.phase, point.epoch, point.loss, point.scalars)
            for result, history in report.store.with_histories(report.results.values())
            for updates, point in history.loss_curve()
        ]
        curves = pd.DataFrame([row[:-1] for row in rows], columns=["id", "updates", "task", "phase", "epoch", "loss"])
        logged = pd.DataFrame([row[-1] for row in rows])
        return curves.join(logged.rename(columns={name: f"{name}_logged" for name in curves}))

    def study(self, *, table: str | None = None, row: str | None = None, column: str | None = None) -> "optuna.Study":
        """A copy of the search so far, with its validation scores. The labels choose a cell of a tuned table."""
        from clsweep.search.study import as_study

        plan, given = self._plan(), {"table": table, "row": row, "column": column}
        if not (searches := plan.experiment.searches):
            raise InputError("There is no study: the file has no search and no tuned table.")
        wanted = {kind: str(label) for kind, label in given.items() if label is not None}
        chosen = [search for search in searches if wanted.items() <= search.labels.items()]
        if not wanted and plan.experiment.search:
            chosen = [plan.experiment.search]
        if len(chosen) != 1:
            calls = (", ".join(f"{k}={v!r}" for k, v in each.labels.items() if v) for each in chosen or searches)
            raise InputError(f"Choose one of the file's searches: {'; '.join(f'study({call})' for call in calls)}.")
        return as_study(SearchState.load(plan, chosen[0]))

    def _plan(self) -> Plan:
        """The store may have changed since the last call."""
        self._planned.prepared.forget()
        self._planned.refresh()
        return self._planned


def load_experiment(
    path: Location,
    *,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    store: Location = DEFAULT_URL,
    storage_options: Mapping[str, Any] | None = None,
) -> Experiment:
    """Read and check an experiment file. `overrides` maps dotted keys to values, as `--set` does."""
    assignments = [
        f"{key}={json.dumps(value, default=_plain, ensure_ascii=False)}" for key, value in (overrides or {}).items()
    ]
    return Experiment(file.load_experiment(path, profile, assignments), Store(store, storage_options))


def load_model(
    run_id: str,
    *,
    store: Location = DEFAULT_URL,
    storage_options: Mapping[str, Any] | None = None,
    device: str = "cpu",
    learner: str | None = None,
    trust_code: bool = False,
) -> "TrainedModel":
    """A finished run's model. `learner` is `FILE:CLASS`, for a learner of your own whose code the store lacks.

    Code that the store keeps runs only if you have loaded the same from your own files before, or with `trust_code`.
    """
    from clsweep.engine.predictor import TrainedModel

    return TrainedModel(Store(store, storage_options), run_id, device, learner, trust_code)


def load_runs(
    *conditions: str,
    store: Location = DEFAULT_URL,
    storage_options: Mapping[str, Any] | None = None,
    superseded: bool = False,
) -> pd.DataFrame:
    """A row for each finished or failed run of the store that meets these conditions of `clsweep runs`.

    Runs that a fix has superseded are left out, with a warning that counts them, unless `superseded` is set.
    """
    catalogue = Catalogue.read(Store(store, storage_options), superseded)
    selection = catalogue.where(conditions)
    if selection.left_out:
        warnings.warn(selection.note("superseded=True"), stacklevel=2)
    return pd.DataFrame(selection.rows, columns=catalogue.columns)


def _results(report: Report) -> pd.DataFrame:
    placed = placed_runs(report)
    about = [
        {"id": run.id, "name": report.name(run), "seed": run.seed, "split": run.split, "status": report.status(run)}
        | place
        for run, place in placed
    ]
    metrics = pd.DataFrame([report.metrics(run) for run, _ in placed], dtype=float)
    return pd.concat([pd.DataFrame(about), metrics, pd.DataFrame([run.settings() for run, _ in placed])], axis=1)


def _plain(value: Any) -> Any:
    """For paths and NumPy's numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
