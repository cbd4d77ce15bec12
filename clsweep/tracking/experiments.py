"""Which MLflow experiment is a sweep's own.

A name cannot tell: on a shared server two people may use one title. An experiment names the last command that it
shows, and belongs to any store that has that command. So a copy of a store goes on with the same experiment, while
another store, or a copy that has fallen behind or gone its own way, gets a new one and touches nothing in the first.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePath
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException

from clsweep.store.commands import command_path
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.store.sweeps import sweep_key
from clsweep.tracking.sweeps import StoredSweep
from clsweep.tracking.view import OUTCOME
from clsweep.tracking.writer import search_runs

#: A digest of all its runs while they are up to date, which spares a finished sweep from listing them.
VERSION = "clsweep.version"
_SWEEP, _COMMAND, _MOVED = "clsweep.sweep", "clsweep.command", "clsweep.moved"
_LONGEST_TITLE = 200


def open_experiment(client: MlflowClient, store: Store, sweep: StoredSweep, artifacts: Path | None) -> list[Experiment]:
    """The sweep's experiment, and after it any whose runs have yet to move there.

    `artifacts` is the folder beside the store's own database, and None for a server. An experiment has that folder's
    absolute path for good, so one whose store has moved gives way to a new one.
    """
    tagged = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{_SWEEP}` = '{sweep.id}'")
    found = sorted(tagged, key=lambda each: each.creation_time or 0)
    former = [each for each in found if _MOVED in each.tags]
    own = next(
        (each for each in found if _MOVED not in each.tags and (artifacts or _is_of(client, store, sweep, each))), None
    )
    tags = {"mlflow.experimentKind": "custom_model_development", **(former[-1].tags if former else {})}
    tags = {key: value for key, value in tags.items() if key not in (_MOVED, VERSION)} | ownership(sweep)
    own = own or _claim(client, store, sweep, artifacts, tags)
    if own.lifecycle_stage == "deleted":  # it would block its name
        client.restore_experiment(own.experiment_id)
        set_tag(client, own, VERSION, "")
        own = client.get_experiment(own.experiment_id)
    place = own.artifact_location
    if artifacts and place.startswith("file:") and Path(unquote(place.removeprefix("file://"))) != artifacts:
        client.rename_experiment(own.experiment_id, f"{own.name} before it moved ({own.experiment_id})")
        set_tag(client, own, _SWEEP, sweep.id)
        set_tag(client, own, _MOVED, "true")
        return open_experiment(client, store, sweep, artifacts)
    return [own, *(each for each in former if each.lifecycle_stage != "deleted")]


def set_tag(client: MlflowClient, experiment: Experiment, key: str, value: str) -> None:
    try:
        client.set_experiment_tag(experiment.experiment_id, key, value)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":
            raise
        # MLflow looks for a tag and then inserts it, which fails if another command has done so in between.
        client.set_experiment_tag(experiment.experiment_id, key, value)


def ownership(sweep: StoredSweep) -> dict[str, str]:
    last = max((each for each in sweep.commands if each.id), key=lambda each: each.updated, default=None)
    return {_SWEEP: sweep.id} | ({_COMMAND: f"{last.id} {last.updated}"} if last else {})


def _is_of(client: MlflowClient, store: Store, sweep: StoredSweep, experiment: Experiment) -> bool:
    if _COMMAND in experiment.tags:
        command_id, _, updated = experiment.tags[_COMMAND].partition(" ")
        command = store.read(command_path(sweep_key(sweep.title), command_id))
        return command is not None and command["updated"] >= int(updated)
    # An earlier release or a user made it. The name of a result's files is unique to the run that made them.
    logged = {run.data.tags.get(OUTCOME, "failed") for run in search_runs(client, [experiment.experiment_id])}
    logged.discard("failed")
    results = Results(store).results({name.partition("-")[0] for name in logged})
    return logged <= {result["artifacts"] for result in results.values()}


def _claim(
    client: MlflowClient, store: Store, sweep: StoredSweep, artifacts: Path | None, tags: dict[str, str]
) -> Experiment:
    for name in _names(sweep):
        if (experiment := client.get_experiment_by_name(name)) is None:
            try:
                return client.get_experiment(client.create_experiment(name, artifacts and artifacts.as_uri(), tags))
            except MlflowException:
                if (experiment := client.get_experiment_by_name(name)) is None:  # or another command was first
                    raise
        if experiment.tags.get(_SWEEP, sweep.id) == sweep.id and (
            artifacts or _is_of(client, store, sweep, experiment)
        ):
            return experiment
    raise AssertionError("the names never run out")


def _names(sweep: StoredSweep) -> Iterator[str]:
    first = sweep.commands[0]
    yield (title := sweep.title[:_LONGEST_TITLE])
    whose = [each[:24] for each in (first.user, PurePath(first.file.get("path", "")).parent.name) if each]
    if whose:
        yield f"{title} ({', '.join(whose)})"
    yield from (f"{title} ({', '.join([*whose, str(number)])})" for number in count(2))
