"""The winners of an experiment's searches, as an experiment file of their own."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from clsweep.experiment.effects import has_effect
from clsweep.metrics import OwnMetric
from clsweep.search.state import SearchState, trial_label
from clsweep.settings import digest

Settings = dict[str, Any]


class _Winner(NamedTuple):
    state: SearchState
    #: By the label of each scenario, all the settings that have an effect there.
    scenarios: dict[str, Settings]

    @property
    def constant(self) -> Settings:
        return _common(list(self.scenarios.values()))

    @property
    def columns(self) -> dict[str, Settings]:
        constant = self.constant
        return {label: _without(own, constant) for label, own in self.scenarios.items()}


def have_winners(states: Sequence[SearchState]) -> bool:
    return bool(states) and all(state.finalists for state in states)


def winner_path(states: Sequence[SearchState]) -> str:
    """Where in the store `run` writes the file."""
    if len(states) == 1:
        return f"{states[0].folder}/winner.yaml"
    return f"searches/{digest([state.folder for state in states])}/winners.yaml"


def winner_file(*states: SearchState) -> str:
    """Each setting that has an effect is spelt out, with the final seeds, so the file repeats the winners' test."""
    experiment, winners = states[0].plan.experiment, list(map(_winner, states))
    shared = _common([own for winner in winners for own in winner.scenarios.values()])
    # A row or a column that gives another name starts its section afresh.
    named = {key.partition(".")[0] for winner in winners for own in winner.scenarios.values() for key in own}
    apart = {section for section in named - {"train"} if f"{section}.name" not in shared}
    shared = {key: value for key, value in shared.items() if key.partition(".")[0] not in apart}
    what, which = (
        ("configurations", "") if states[1:] else ("configuration", f": {trial_label(states[0].finalists[0])}")
    )
    document: dict[str, Any] = {
        "name": f"{experiment.name}_winner",
        "description": f"The best {what} of {experiment.title} on the validation split{which}.",
    }
    for dotted, value in _written(shared).items():
        section, _, key = dotted.partition(".")
        document.setdefault(section, {})[key] = value
    document["seeds"] = min((state.final_seeds for state in states), key=len)
    document["tables"] = {name: _table(rows, shared) for name, rows in _tables(winners)}
    text = io.StringIO()
    YAML().dump(document, text)
    return text.getvalue()


def _winner(state: SearchState) -> _Winner:
    scenarios = {}
    for variant, [run, *_] in zip(state.search.across, state.final_runs(state.finalists[0]), strict=True):
        effective = {key: value for key, value in run.settings().items() if has_effect(run, key)}
        scenarios[variant.heading(run).label] = effective | run.scenario.as_written()
    return _Winner(state, scenarios)


def _tables(winners: list[_Winner]) -> Iterator[tuple[str, list[_Winner]]]:
    """Those of one column of a tuned table stay together, as far as they have the same scenarios."""
    by_column: dict[tuple[str, str], dict[str, list[_Winner]]] = {}
    for winner in winners:
        labels = winner.state.search.labels
        place = labels.get("table", "winner"), labels.get("column", "")
        by_column.setdefault(place, {}).setdefault(repr(winner.columns), []).append(winner)
    for place, groups in by_column.items():
        for rows in groups.values():
            which = ", ".join(map(_row_label, rows)) if len(groups) > 1 else ""
            yield ": ".join(filter(None, [*place, which])), rows


def _table(rows: list[_Winner], shared: Settings) -> dict[str, Any]:
    objectives = dict.fromkeys(objective for row in rows for objective in row.state.search.objectives)
    table: dict[str, Any] = {
        "rows": {_row_label(row): _written(_without(row.constant, shared)) for row in rows},
        "metrics": [each.code.name if isinstance(each, OwnMetric) else each for each in objectives],
    }
    columns = {label: _written(own) for label, own in rows[0].columns.items()}
    return table | ({"columns": columns} if len(columns) > 1 else {})


def _row_label(winner: _Winner) -> str:
    return winner.state.search.labels.get("row", "winner")


def _common(every: list[Settings]) -> Settings:
    return {key: value for key, value in every[0].items() if all(key in own and own[key] == value for own in every)}


def _without(settings: Settings, others: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key not in others}


def _written(settings: Settings) -> Settings:
    return {key: "none" if value is None else value for key, value in settings.items()}  # null would restore a default
