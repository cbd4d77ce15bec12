"""One sweep in MLflow. Every call can be repeated: runs are found by a tag, and points by their key and step."""

import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag

from clsweep.history import History
from clsweep.store.files import Record, Store
from clsweep.store.index import read_results
from clsweep.store.results import Results
from clsweep.store.sweeps import read_waves, sweep_key, unpack_attachments
from clsweep.tracking.bulk import WholeRun, insert_runs
from clsweep.tracking.disks import local_folder
from clsweep.tracking.location import connect

_RUN_ID, _OUTCOME, _PARENT = "clsweep.id", "clsweep.outcome", "sweep"
_RUNS_AT_A_TIME = 200


class Mirror:
    def __init__(self, store: Store, uri: str | None, title: str, description: str) -> None:
        self.results, self.client, self.key = Results(store), connect(store, uri), sweep_key(title)
        self._is_local = uri is None
        self.experiment_id = self._experiment(title, None if uri else (local_folder(store) / "artifacts").as_uri())
        #: By clsweep's run id: MLflow's id, what its outcome was last logged from, and the points that it has.
        self._ids: dict[str, str] = {}
        self._outcomes: dict[str, str | None] = {}
        self._points: dict[str, set[tuple[str, int]]] = {}
        self._index()
        if _PARENT not in self._ids:
            tags = {_RUN_ID: _PARENT, "mlflow.note.content": description}
            self._ids[_PARENT] = self.client.create_run(self.experiment_id, tags=tags, run_name=title).info.run_id

    def log_curves(self, run: Record, history: History) -> None:
        mlflow_id, points = self._ensure(run), list(_curves(history))
        if run["id"] not in self._points:
            keys = self.client.get_run(mlflow_id).data.metrics
            logged = (point for key in keys for point in self.client.get_metric_history(mlflow_id, key))
            self._points[run["id"]] = {(point.key, point.step) for point in logged}
        known, new = self._points[run["id"]], []
        for key, value, timestamp, step in points:
            if (key, step) not in known:
                known.add((key, step))
                new.append(Metric(key, value, timestamp, step))
        if new:
            self.client.log_batch(mlflow_id, metrics=new)

    def settle(self, runs: list[Record]) -> None:
        """Bring these runs' outcomes over from the store, which is listed for that."""
        outcomes, by_id = self.results.outcomes(), {run["id"]: run for run in runs}
        results = read_results(self.results.store, self.key, outcomes.done_among(by_id))
        self._settle(by_id, results.values(), self.results.failures(outcomes.failed.intersection(by_id)).values())
        for run_id in (run_id for run_id in results if by_id[run_id].get("own_metrics")):
            self._log_own_metrics(by_id[run_id])

    def settle_ended(self, runs: list[Record]) -> None:
        """The same for a few runs that have just ended, without a listing."""
        results = {run["id"]: self.results.result(run["id"]) for run in runs}
        failures = (self.results.failure(run_id) for run_id, result in results.items() if result is None)
        self._settle({run["id"]: run for run in runs}, filter(None, results.values()), filter(None, failures))

    def _settle(self, runs: dict[str, Record], results: Iterable[Record], failures: Iterable[Record]) -> None:
        stale = [result for result in results if self._outcomes.get(result["id"]) != result["artifacts"]]
        for start in range(0, len(stale), _RUNS_AT_A_TIME):
            some = stale[start : start + _RUNS_AT_A_TIME]
            ended = self.results.with_histories(some)
            if self._is_local:
                self._insert(
                    [(runs[result["id"]], result, own) for result, own in ended if result["id"] not in self._ids]
                )
            for result, history in ended:
                if self._outcomes.get(result["id"]) != result["artifacts"]:
                    self._finish(runs[result["id"]], result, history)
        for failure in failures:
            if self._outcomes.get(failure["id"]) != "failed":
                self._end(runs[failure["id"]], "FAILED", "failed", {"failure": failure["reason"]})

    def _log_own_metrics(self, run: Record) -> None:
        mlflow_id, now = self._ids[run["id"]], time.time_ns() // 1_000_000
        logged = self.client.get_run(mlflow_id).data.metrics
        new = [
            Metric(key, value, now, 0)
            for key, value in run["own_metrics"].items()
            if value not in (None, logged.get(key))
        ]
        self.client.log_batch(mlflow_id, metrics=new)

    def close(self, status: str, unfinished: Iterable[str] = ()) -> None:
        for run_id in unfinished:
            if run_id in self._ids and self._outcomes.get(run_id) is None:
                self.client.set_terminated(self._ids[run_id], "KILLED")
        self.client.set_terminated(self._ids[_PARENT], status)

    def attach_report(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            unpack_attachments(self.results.store, self.key, Path(folder))
            self.client.log_artifacts(self._ids[_PARENT], folder)

    def _experiment(self, title: str, artifacts: str | None) -> str:
        experiment = self.client.get_experiment_by_name(title)
        if experiment is None:
            return str(
                self.client.create_experiment(title, artifacts, {"mlflow.experimentKind": "custom_model_development"})
            )
        if experiment.lifecycle_stage == "deleted":  # it would block its name
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _index(self) -> None:
        token, duplicates = None, []
        while True:
            page = self.client.search_runs([self.experiment_id], order_by=["start_time ASC"], page_token=token)
            for run in page:
                run_id = run.data.tags.get(_RUN_ID)
                # Two drivers made it at once, or one died before it had logged the parameters.
                if run_id in self._ids or (run_id not in (None, _PARENT) and not run.data.params):
                    duplicates.append(run.info.run_id)
                elif run_id is not None:
                    self._ids[run_id], self._outcomes[run_id] = run.info.run_id, run.data.tags.get(_OUTCOME)
            if not (token := page.token):
                break
        for mlflow_id in duplicates:
            self.client.delete_run(mlflow_id)

    def _ensure(self, run: Record, started: int | None = None) -> str:
        if run["id"] not in self._ids:
            mlflow_id = self.client.create_run(
                self.experiment_id, started, self._tags(run), run["labels"]["name"]
            ).info.run_id
            self._ids[run["id"]], self._points[run["id"]] = mlflow_id, set()
            self.client.log_batch(mlflow_id, params=[Param(key, value) for key, value in _params(run).items()])
        return self._ids[run["id"]]

    def _tags(self, run: Record) -> dict[str, str]:
        settings = run["settings"]
        return {
            _RUN_ID: run["id"],
            "mlflow.parentRunId": self._ids[_PARENT],
            **{kind: label for kind, label in run["labels"].items() if kind != "name"},
            **{section: settings[f"{section}.name"] for section in ("learner", "scenario", "dataset")},
            **{key: str(run[key]) for key in ("seed", "split", "data_fingerprint", "weights_fingerprint")},
            "precision": settings["train.precision"],
        }

    def _insert(self, ended: list[tuple[Record, Record, History]]) -> None:
        """What `_finish` logs, for runs that MLflow has not met."""
        whole = []
        for run, result, history in ended:
            last, points = history.evaluations[-1], dict[tuple[str, int], Metric]()
            for key, value, timestamp, step in (*_curves(history), *_final_points(result, history)):
                points.setdefault((key, step), Metric(key, value, timestamp, step))
            outcome = {key: str(value) for key, value in result["provenance"].items()} | {_OUTCOME: result["artifacts"]}
            times = last.time - round(1000 * result["seconds"]), last.time
            whole.append(
                WholeRun(run["labels"]["name"], *times, self._tags(run) | outcome, _params(run), [*points.values()])
            )
        for (_, result, _), mlflow_id in zip(ended, insert_runs(self.client, self.experiment_id, whole), strict=True):
            self._ids[result["id"]], self._outcomes[result["id"]] = mlflow_id, result["artifacts"]

    def _finish(self, run: Record, result: Record, history: History) -> None:
        if self._outcomes.get(run["id"]) is not None:  # that was an earlier attempt
            self.client.delete_run(self._ids.pop(run["id"]))
            del self._outcomes[run["id"]]
        last = history.evaluations[-1]
        mlflow_id = self._ensure(run, last.time - round(1000 * result["seconds"]))
        self.log_curves(run, history)
        known = self._points.pop(run["id"])
        final = [Metric(*point) for point in _final_points(result, history) if (point[0], last.samples) not in known]
        self.client.log_batch(mlflow_id, metrics=final)
        self._end(run, "FINISHED", result["artifacts"], result["provenance"], last.time)

    def _end(self, run: Record, status: str, outcome: str, tags: Record, ended: int | None = None) -> None:
        mlflow_id = self._ensure(run)
        self.client.set_terminated(mlflow_id, status, ended or time.time_ns() // 1_000_000)
        self.client.log_batch(mlflow_id, tags=[RunTag(k, str(v)) for k, v in {**tags, _OUTCOME: outcome}.items()])
        self._outcomes[run["id"]] = outcome


def sync_sweep(store: Store, uri: str | None, key: str) -> tuple[str, int]:
    """Rebuild one sweep from the store. Gives its title and its number of runs."""
    waves = read_waves(store, key)
    every = sorted((run for wave in waves for run in wave["runs"]), key=lambda run: "own_metrics" in run)
    runs = list({run["id"]: run for run in every}.values())
    mirror = Mirror(store, uri, waves[0]["title"], waves[0]["description"])
    mirror.settle(runs)
    mirror.attach_report()
    mirror.close("FINISHED")
    return waves[0]["title"], len(runs)


def _params(run: Record) -> dict[str, str]:
    return {key: str(value) for key, value in {**run["settings"], "seed": run["seed"]}.items()}


def _final_points(result: Record, history: History) -> list[tuple[str, float, int, int]]:
    last, values = history.evaluations[-1], {**result["metrics"], "seconds": result["seconds"]}
    return [(_key(key), value, last.time, last.samples) for key, value in values.items() if value is not None]


def _key(name: str) -> str:
    """A domain's name may hold characters that MLflow refuses."""
    return re.sub(r"[^\w. -]", "_", name)


def _curves(history: History) -> Iterator[tuple[str, float, int, int]]:
    """Key, value, time, and the stream samples seen."""
    for evaluation in history.evaluations:
        accuracy = {"task_end_accuracy" if evaluation.task_end else "anytime_accuracy": history.accuracy(evaluation)}
        for domain in evaluation.by_domain:
            accuracy[_key(f"accuracy.{domain}")] = history.domain_accuracy(evaluation, domain)
        for key, value in {**accuracy, "loss": evaluation.loss, **evaluation.scalars, **evaluation.notes}.items():
            if isinstance(value, int | float):
                yield key, value, evaluation.time, evaluation.samples
