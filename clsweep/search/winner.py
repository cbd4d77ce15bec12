"""A search's winner as an experiment file of its own."""

import io
from typing import Any

from ruamel.yaml import YAML

from clsweep.experiment.effects import has_effect
from clsweep.metrics import OwnMetric
from clsweep.runs.run import SECTIONS
from clsweep.search.state import SearchState, trial_label


def winner_file(state: SearchState) -> str:
    """Each setting that has an effect is spelt out, with the final comparison's seeds, so it repeats that table."""
    experiment, winner = state.plan.experiment, state.finalists[0]
    runs = [by_seed[0] for by_seed in state.final_runs(winner)]
    scenarios = [{key: value for key, value in run.settings().items() if has_effect(run, key)} for run in runs]
    for run, own in zip(runs, scenarios, strict=True):
        own |= run.scenario.as_written()
    shared = {key: value for key, value in scenarios[0].items() if all(own.get(key) == value for own in scenarios)}
    document: dict[str, Any] = {
        "name": f"{experiment.name}_winner",
        "description": f"The best configuration of {experiment.title} on the validation split: {trial_label(winner)}.",
        **{section: {} for section in SECTIONS},
    }
    for dotted, value in shared.items():
        section, _, key = dotted.partition(".")
        document[section][key] = _written(value)
    document["seeds"] = state.final_seeds
    columns = {
        variant.heading(run).label: {key: _written(value) for key, value in own.items() if key not in shared}
        for variant, run, own in zip(state.search.across, runs, scenarios, strict=True)
    }
    table = {"rows": {"winner": {}}, "metrics": [_metric(each) for each in state.search.objectives]}
    document["tables"] = {"winner": table | ({"columns": columns} if len(columns) > 1 else {})}
    text = io.StringIO()
    YAML().dump(document, text)
    return text.getvalue()


def _written(value: Any) -> Any:
    return "none" if value is None else value  # null would restore a default


def _metric(metric: str) -> str:
    return metric.code.name if isinstance(metric, OwnMetric) else metric
