"""Makes MLflow show one run as the view has it. Each write starts from what MLflow holds, so it can be repeated.

MLflow cannot change a parameter, a point or a start time. Where one differs, as after `--fresh`, the run is replaced
by a new one, which takes over the user's notes, tags and name.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag

from clsweep.report.formats.markdown import escape
from clsweep.settings import digest
from clsweep.store.files import Record, Store
from clsweep.store.migrations.sweeps import MLFLOW_TAGS
from clsweep.store.sweeps import unpack_attachments
from clsweep.tracking.notes import NOTE, joined, users_part
from clsweep.tracking.view import OUTCOME, SWEEP, MlflowRun, Point

ID, _PARENT, _NAME = "clsweep.id", "mlflow.parentRunId", "mlflow.runName"
#: JSON that says what clsweep has written to the run.
_WRITTEN = "clsweep.sync"
_LONGEST_NAME, _LONGEST_VALUE = 250, 5000


class MlflowWriter:
    def __init__(self, client: MlflowClient, store: Store, experiment_ids: list[str], artifacts: Path | None) -> None:
        """The first experiment is written to, and runs in the others move there. `artifacts` is a local folder's."""
        self._client, self._store, self._experiment_ids, self._artifacts = client, store, experiment_ids, artifacts

    def versions(self) -> dict[str, str | None]:
        """By key, `MlflowRun.version` of what MLflow holds."""
        versions: dict[str, str | None] = {}
        for run in search_runs(self._client, self._experiment_ids):
            if key := run.data.tags.get(ID):
                is_sound = key not in versions and run.info.experiment_id == self._experiment_ids[0]
                is_sound &= run.info.status == _written(run).get("status")
                versions[key] = _written(run).get("version") if is_sound else None
        return versions

    def find(self, key: str) -> list[Run]:
        """There are several if two commands made it at once, or one died while replacing it."""
        found = search_runs(self._client, self._experiment_ids, f"tags.`{ID}` = '{key}'")
        return sorted(found, key=lambda run: (_WRITTEN in run.data.tags, run.info.run_id))

    def write(self, wanted: MlflowRun, version: str, as_of: int) -> None:
        """`as_of` is when the sweep's records were last renewed."""
        found, client = self.find(wanted.key), self._client
        if not wanted.is_over and any(_written(run).get("as_of", 0) > as_of for run in found):
            return  # another command has read the store since
        kept = next((run for run in found if self._can_become(run, wanted)), None)
        tags = self._tags(wanted, found)
        written = {"tags": [*wanted.tags, _PARENT], "name": wanted.name[:_LONGEST_NAME], "as_of": as_of}
        if kept is None:
            begun = {_WRITTEN: json.dumps(written | _logged(wanted, 0))}
            run = client.create_run(self._experiment_ids[0], wanted.started, tags | begun, tags[_NAME])
        else:
            run = kept
        run_id, held = run.info.run_id, run.data.tags
        params = [Param(key, own[:_LONGEST_VALUE]) for key, own in wanted.params.items() if key not in run.data.params]
        changed = [RunTag(key, value) for key, value in tags.items() if held.get(key) != value]
        metrics = [Metric(*point) for point in self._new_points(run, wanted)]
        if metrics or params or changed:
            client.log_batch(run_id, metrics, params, changed, synchronous=True)
        for key in held.keys() & _our_tags(run) - tags.keys():
            client.delete_tag(run_id, key)
        if wanted.dataset and not (run.inputs and run.inputs.dataset_inputs):
            name, fingerprint, source = wanted.dataset
            dataset = Dataset(name[:_LONGEST_NAME], fingerprint, "local", json.dumps({"uri": source}))
            client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
        for other in (other for other in found if other is not kept):
            self._replace(other, run_id)
        if wanted.attachments not in (None, _written(run).get("attachments")):
            self._attach(run_id, str(wanted.attachments))
        if wanted.is_over and (run.info.status, run.info.end_time) != (wanted.status, wanted.ended):
            client.set_terminated(run_id, wanted.status, wanted.ended)
        elif run.info.status != wanted.status:
            client.update_run(run_id, wanted.status)
        written |= {"version": version, "status": wanted.status, "attachments": wanted.attachments}
        client.set_tag(run_id, _WRITTEN, json.dumps(written | _logged(wanted, len(wanted.points))), synchronous=True)

    def remove(self, key: str) -> None:
        """A run that the store no longer has stays if a user has written on it, or if an earlier release logged it."""
        for run in self.find(key):
            if _WRITTEN in run.data.tags and not (_users_tags(run) or users_part(run.data.tags.get(NOTE, ""))):
                self._client.delete_run(run.info.run_id)

    def _can_become(self, run: Run, wanted: MlflowRun) -> bool:
        if run.info.experiment_id != self._experiment_ids[0]:
            return False
        if not (written := _written(run)).get("curve"):  # an earlier release's, which is kept unless its result is gone
            return run.data.tags.get(OUTCOME, "failed") in ("failed", wanted.tags.get(OUTCOME))
        return wanted.key == SWEEP or written["curve"] == _logged(wanted, written["points"])["curve"]

    def _new_points(self, run: Run, wanted: MlflowRun) -> list[Point]:
        if "points" in (written := _written(run)):
            return wanted.points[written["points"] :]
        if run.data.tags.get(OUTCOME, "failed") != "failed":
            return [point for point in wanted.points if point.key not in run.data.metrics]
        logged = (each for key in run.data.metrics for each in self._client.get_metric_history(run.info.run_id, key))
        known = {(each.key, each.step) for each in logged}
        return [point for point in wanted.points if (point.key, point.step) not in known]

    def _tags(self, wanted: MlflowRun, found: list[Run]) -> dict[str, str]:
        tags = {key: value[:_LONGEST_VALUE] for key, value in wanted.tags.items()}
        if wanted.parent and (parents := self.find(wanted.parent)):
            tags[_PARENT] = parents[0].info.run_id
        name, notes = wanted.name[:_LONGEST_NAME], []
        for run in found:
            for key, value in _users_tags(run).items():
                tags[f"{key} - yours" if wanted.tags.get(key, value) != value else key] = value
            given, note = run.info.run_name, users_part(run.data.tags.get(NOTE, ""))
            if _written(run):
                name = name if given == _written(run)["name"] else given
            else:  # an earlier release wrote the sweep's description with no marks
                name = name if wanted.name.startswith(given) else given
                note = "" if escape(note) == wanted.description.partition("\n\n")[0] else note
            notes.append(note)
        users = "\n\n".join(filter(None, dict.fromkeys(notes)))
        return tags | {ID: wanted.key, _NAME: name, NOTE: joined(users, wanted.description)}

    def _replace(self, old: Run, new_id: str) -> None:
        old_id = old.info.run_id
        if self._artifacts and (self._artifacts / old_id).is_dir():
            shutil.copytree(self._artifacts / old_id, self._artifacts / new_id, dirs_exist_ok=True)
        if old.data.tags.get("kind") == "trial":
            for child in list(search_runs(self._client, self._experiment_ids, f"tags.`{_PARENT}` = '{old_id}'")):
                self._client.set_tag(child.info.run_id, _PARENT, new_id, synchronous=True)
        self._client.delete_run(old_id)

    def _attach(self, run_id: str, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            unpack_attachments(self._store, name, Path(folder))
            self._client.log_artifacts(run_id, folder)


def search_runs(client: MlflowClient, experiment_ids: list[str], condition: str = "") -> Iterator[Run]:
    token = None
    while True:
        yield from (page := client.search_runs(experiment_ids, condition, page_token=token))
        if not (token := page.token):
            return


def _written(run: Run) -> Record:
    try:
        return dict(json.loads(run.data.tags[_WRITTEN]))
    except (KeyError, TypeError, ValueError):
        return {}


def _logged(wanted: MlflowRun, points: int) -> Record:
    """What cannot be changed once so many points are logged. A repeated evaluation differs only in its time."""
    numbers = [(point.key, point.step, point.value) for point in wanted.points[:points]]
    return {"points": points, "curve": digest([wanted.started, wanted.params, numbers])}


def _our_tags(run: Run) -> set[str]:
    return {*_written(run).get("tags", MLFLOW_TAGS), ID, NOTE, _NAME}


def _users_tags(run: Run) -> dict[str, str]:
    ours = {*_our_tags(run), _WRITTEN}
    return {key: value for key, value in run.data.tags.items() if key not in ours}
