"""Earlier releases kept no record of their commands. One is inferred from what became of a sweep's runs."""

from clsweep.store.commands import Command, CommandState, finished_at, paused_runs
from clsweep.store.files import Record, Store
from clsweep.store.results import Results, read_results

#: The tags that they wrote in MLflow. Any other tag on one of their runs is a user's.
MLFLOW_TAGS = [
    *("table", "row", "column", "trial", "learner", "scenario", "dataset", "seed", "split", "precision", "failure"),
    *("data_fingerprint", "weights_fingerprint", "clsweep", "finished_at", "python", "torch", "torchvision", "timm"),
    *("hardware", "threads", "workers", "deterministic", "git_commit", "clsweep.outcome", "mlflow.parentRunId"),
]


def inferred_command(store: Store, key: str, sweep_id: str, run_lists: dict[str, Record]) -> Command:
    """It stands for all the commands that wrote these files of `sweeps/KEY/`. Its id is empty."""
    # The last that a command wrote has the user's own metrics.
    names = sorted(run_lists, key=lambda name: (any("own_metrics" in run for run in run_lists[name]["runs"]), name))
    runs, stored = {run["id"]: run for name in names for run in run_lists[name]["runs"]}, Results(store)
    outcomes = stored.outcomes()
    results = read_results(store, key, outcomes.done_among(runs))
    failures = stored.failures(outcomes.failed.intersection(runs))
    attempts = paused_runs(store, runs.keys() - results.keys())

    times = [each[when] for each in attempts.values() for when in ("started", "updated")]
    for record in (*results.values(), *failures.values()):
        if ended := finished_at(record):
            times += [ended - round(1000 * record.get("seconds", 0)), ended]
    for result, history in stored.with_histories(each for each in results.values() if not finished_at(each)):
        times += [(ended := history.evaluations[-1].time) - round(1000 * result["seconds"]), ended]
    times = times or [round(1000 * store.modified(f"sweeps/{key}/{names[0]}"))]

    tested = [run for run in runs.values() if not run["validation"]]
    filled = {run["labels"]["name"] for run in tested if run["id"] in results}
    lacking = {run["id"] for run in tested if run["labels"]["name"] not in filled}
    state: CommandState = "failed" if lacking & failures.keys() else "stopped" if lacking or not tested else "finished"
    title, description = (run_lists[names[0]][each] for each in ("title", "description"))
    return Command(
        "", sweep_id, title, description, min(times), max(times), state, run_lists=names, runs=attempts, attachments=key
    )
