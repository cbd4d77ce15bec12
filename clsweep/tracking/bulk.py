"""Finished runs go into the local database in one transaction.

MLflow's client takes several for each run, which makes rebuilding a large sweep take many minutes. This writes the rows
that it would, through MLflow's own tables, and a test compares the two.
"""

import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from mlflow.entities import Metric
from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric, SqlParam, SqlRun, SqlTag
from mlflow.tracking import MlflowClient
from mlflow.utils.uri import append_to_uri_path
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH, MAX_TAG_VAL_LENGTH


class WholeRun(NamedTuple):
    name: str
    started: int
    ended: int
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[Metric]


def insert_runs(client: MlflowClient, experiment_id: str, runs: Sequence[WholeRun]) -> list[str]:
    """Gives their ids in MLflow."""
    database, ids = client._tracking_client.store, [uuid.uuid4().hex for _ in runs]
    artifacts = client.get_experiment(experiment_id).artifact_location
    rows: dict[Any, list[dict[str, Any]]] = {
        each: [] for each in (SqlRun, SqlTag, SqlParam, SqlMetric, SqlLatestMetric)
    }
    for run_id, run in zip(ids, runs, strict=True):
        rows[SqlRun].append(
            {"run_uuid": run_id, "name": run.name, "experiment_id": int(experiment_id), "status": "FINISHED"}
            | {"start_time": run.started, "end_time": run.ended, "user_id": "unknown", "source_type": "UNKNOWN"}
            | {"source_name": "", "entry_point_name": "", "source_version": ""}
            | {"artifact_uri": append_to_uri_path(artifacts, run_id, "artifacts")}
        )
        tags = run.tags | {"mlflow.runName": run.name}
        for table, values, most in ((SqlTag, tags, MAX_TAG_VAL_LENGTH), (SqlParam, run.params, MAX_PARAM_VAL_LENGTH)):
            rows[table] += ({"run_uuid": run_id, "key": key, "value": value[:most]} for key, value in values.items())
        points = [
            {"run_uuid": run_id, "key": each.key, "value": each.value, "timestamp": each.timestamp, "step": each.step}
            for each in sorted(run.metrics, key=lambda each: each.step)
        ]
        rows[SqlMetric] += points
        rows[SqlLatestMetric] += {point["key"]: point for point in points}.values()
    with database.ManagedSessionMaker(read_only=False) as session:
        for table, own in rows.items():
            if own:
                session.execute(table.__table__.insert(), own)
    return ids
