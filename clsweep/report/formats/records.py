"""A report as JSON."""

from dataclasses import asdict

from clsweep.experiment.tune_section import unsearched
from clsweep.report import provenance
from clsweep.report.comparison import caption, footnotes
from clsweep.report.compute import Compute
from clsweep.report.footnotes import help_at_test, memory
from clsweep.report.model import Report
from clsweep.report.scores import ScoredTable, Tuning
from clsweep.report.search_result import SearchResult
from clsweep.report.text import conclusions_on, warnings
from clsweep.runs.run import Run
from clsweep.search.trials import Trial, pareto_front, signs
from clsweep.store.files import Record

FORMAT = 1


def report_record(report: Report) -> Record:
    record: Record = {
        "format": FORMAT,
        "experiment": report.experiment.name,
        "profile": report.experiment.profile,
        "runs": [run_record(report, run) for run in report.runs],
        "tables": [_table_record(report, table) for table in report.tables],
        "notes": [*report.experiment.notes, *warnings(report)],
        "datasets": list(map(asdict, provenance.datasets(report))),
        "backbones": list(map(asdict, provenance.backbones(report))),
        "definitions": provenance.definitions(report),
        "compute": Compute(report).record(),
    }
    searches = {search: _search_record(result) for search, result in report.searches.items()}
    of_rows = [search.labels | own for search, own in searches.items() if search.labels and search.space]
    record |= {"searches": of_rows} if of_rows else {}
    return record | (searches[report.experiment.search] if report.experiment.search else {})


def _search_record(result: SearchResult) -> Record:
    state = result.state
    return {
        "objectives": state.search.objectives,
        "trials": [_trial_record(result, trial) for trial in state.trials],
        "pareto_front": [trial.number for trial in pareto_front(state.trials, signs(state.search.objectives))],
        "winner": state.finalists[0].number if state.finalists else None,
        "against_defaults": {comparison.objective: asdict(comparison.difference) for comparison in result.comparisons},
        "conclusions": conclusions_on(result),
    }


def run_record(report: Report, run: Run) -> Record:
    failure = report.failures.get(run.key)
    return {
        "id": run.id,
        "name": report.name(run),
        "seed": run.seed,
        "status": report.status(run),
        "split": run.split,
        "settings": run.settings(),
        "metrics": report.metrics(run),
        "failure": failure and failure["reason"],
        "data_fingerprint": run.data_fingerprint,
        "weights_fingerprint": run.weights_fingerprint,
        "test_time_help": help_at_test(run),
        "feature_similarity": report.feature_similarity(run),
        "scalars": report.results.get(run.key, {}).get("scalars", {}),
    }


def _table_record(report: Report, table: ScoredTable) -> Record:
    cells = [
        {
            "row": row.label,
            "column": column.label,
            "runs": [run.id for run in table.runs[r][c]],
            "metrics": {metric: asdict(score) for metric, score in table.scores[r][c].items()},
            "needs": table.obstacles[r][c],
            "test_time_help": help_at_test(*table.runs[r][c][:1]),
            "replay_memory": memory(*table.runs[r][c][:1]),
            "feature_similarity": table.similarities[r][c],
            **({"tuning": _tuning_record(tuning)} if table.tunings and (tuning := table.tunings[r][c]) else {}),
            **({"matrix": (own := report.matrix(table.runs[r][c])) and asdict(own)} if table.matrices else {}),
        }
        for r, row in enumerate(table.rows)
        for c, column in enumerate(table.columns)
    ]
    columns = [
        {
            "column": column.label,
            "metrics": table.column_metrics[c],
            **asdict(table.column_scales[c]),
            "caption": caption(report, table, range(c, c + 1)),
            "footnotes": footnotes(table, range(c, c + 1)),
        }
        for c, column in enumerate(table.columns)
    ]
    return {"name": table.name, "reference": table.rows[table.reference].label, "cells": cells, "columns": columns}


def _tuning_record(tuning: Tuning) -> Record:
    return {
        "winner": tuning.winner and {"number": tuning.winner.number, "params": tuning.winner.params},
        "untuned": {metric: asdict(score) for metric, score in tuning.untuned.items()},
        "gains": {metric: gain and asdict(gain) for metric, gain in tuning.gains.items()},
        "trials": len(tuning.search_state.trials),
        "searched": tuning.search_state.search.keys,
        "not_searched": unsearched(tuning.search_state.search),
        "failures": {trial.number: trial.failure for trial in tuning.search_state.trials if trial.failure},
        "runs": tuning.runs_worth,
        "seconds": tuning.search_state.seconds,
    }


def _trial_record(result: SearchResult, trial: Trial) -> Record:
    return {
        "number": trial.number,
        "state": trial.state,
        "params": trial.params,
        "value": trial.values[0] if trial.values else None,
        "values": trial.values,
        "streams": result.state.reach(trial),
        "failure": trial.failure,
        "footnotes": result.remarks([trial]),
        "test_time_help": help_at_test(*result.settings_of(trial)),
    }
