"""The pages that a sweep's links open: MLflow's saved views, as its Share button keeps them in an experiment's tags."""

import json
from collections.abc import Iterable

from clsweep.store.files import Record
from clsweep.tracking.view import MlflowRun, MlflowView

_USUAL_METRICS = ("a_auc", "a_last", "a_avg", "forgetting")
_NAME = "attributes.`Run Name`"
#: In pixels.
_CHARACTER, _MARGIN, _SCORE, _STATUS_ICON, _WIDEST = 7, 30, 80, 40, 520


def pages(view: MlflowView) -> dict[str, Record]:
    """By name."""
    runs = list(view.runs.values())
    tested = [run for run in runs if run.tags["kind"] in ("sweep", "test")]
    results = (view.outcomes.results.get(run.key, {}).get("metrics", {}) for run in tested)
    measured = {name for metrics in results for name, value in metrics.items() if value is not None}
    metrics = [*view.sweep.commands[-1].metrics, *(name for name in _USUAL_METRICS if name in measured)]
    metrics += ["anytime_accuracy", "task_end_accuracy"] if view.sweep.state == "running" else []
    tags = ["row", "column", "seed", *_varying(tested[1:], ["table", "latest"])]
    is_tested = "tags.kind != 'validation' AND tags.kind != 'trial'"
    found = {"runs": _table(tested, is_tested, "tags.`mlflow.runName`", tags, metrics) | {"orderByAsc": True}}
    if trials := [run for run in runs if run.tags["kind"] == "trial" and run.tags["latest"] == "true"]:
        scores = list(dict.fromkeys(point.key for run in trials for point in run.points if point.key != "progress"))
        params = list(dict.fromkeys(key for run in trials for key in run.params))
        tags, is_trial = ["state", *_varying(trials, ["row", "column"])], "tags.kind = 'trial' AND tags.latest = 'true'"
        found["trials"] = _table(trials, is_trial, "metrics.`progress`", tags, [*scores, "progress"], params)
        found["trials"] |= _plots(trials, params, scores)
    return found


def page_tags(found: dict[str, Record]) -> dict[str, str]:
    return {f"mlflow.sharedViewState.{name}": json.dumps(state) for name, state in found.items()}


def page_links(experiment_id: str, names: Iterable[str], sweep_run_id: str | None) -> dict[str, str]:
    """By what each shows, the part of its address from the # on."""
    runs, not_traces = f"#/experiments/{experiment_id}/runs", "?workflowType=machine_learning"
    links = {name: f"{runs}{not_traces}&viewStateShareKey={name}" for name in names}
    links |= {"plots": f"{links['trials']}&compareRunsMode=CHART"} if "trials" in links else {}
    return links | ({"summary": f"{runs}/{sweep_run_id}{not_traces}"} if sweep_run_id else {})


def _varying(runs: list[MlflowRun], tags: list[str]) -> list[str]:
    return [tag for tag in tags if len({run.tags.get(tag) for run in runs}) > 1]


def _table(
    runs: list[MlflowRun], condition: str, order: str, tags: list[str], metrics: list[str], params: Iterable[str] = ()
) -> Record:
    """Two scores come first, as a narrow window has room for little more than the names."""
    scores = {f"metrics.`{name}`": max(_SCORE, _width([name])) for name in metrics}
    widths = {_NAME: _width(f"● {run.name}" for run in runs), "runDateAndNestInfo": _STATUS_ICON}
    widths |= dict(list(scores.items())[:2])
    widths |= {f"tags.`{tag}`": _width([tag, *(run.tags.get(tag, "") for run in runs)]) for tag in tags}
    widths |= scores | {f"params.`{name}`": _width([name]) for name in params}
    return {
        **{"searchFilter": condition, "orderByKey": order, "orderByAsc": False, "runsHiddenMode": "SHOW_ALL"},
        **{"selectedColumns": list(widths)[2:], "columnOrder": list(widths), "columnWidths": widths},
    }


def _width(texts: Iterable[str]) -> int:
    return min(_WIDEST, _MARGIN + _CHARACTER * max(map(len, texts)))


def _plots(trials: list[MlflowRun], params: list[str], scores: list[str]) -> Record:
    """Parallel coordinates leave out a run that lacks an axis, so they get the keys that every trial has."""
    if not scores:
        return {}
    shared = [key for key in params if all(key in run.params for run in trials)]
    charts: list[Record] = [{"type": "PARALLEL", "selectedParams": shared, "selectedMetrics": ["progress", *scores]}]
    score = {"key": scores[0], "type": "METRIC"}
    charts += [{"type": "SCATTER", "xaxis": {"key": key, "type": "PARAM"}, "yaxis": score} for key in params]
    sections = [
        {"uuid": "all", "name": "All searched values", "display": True, "isReordered": True, "columns": 1},
        {"uuid": "each", "name": "Each searched value", "display": True, "isReordered": True, "columns": 3},
    ]
    for place, chart in enumerate(charts):
        chart |= {"uuid": f"chart-{place}", "metricSectionId": "each" if place else "all", "deleted": False}
        chart |= {"runsCountToCompare": len(trials), "isGenerated": False}
    return {"compareRunCharts": charts, "compareRunSections": sections, "isAccordionReordered": True}
