"""A search as text: its trials, and what tuning gave a table's rows."""

from collections.abc import Iterator
from datetime import timedelta

from clsweep.errors import counted
from clsweep.experiment.effects import has_effect
from clsweep.experiment.tables import label_of
from clsweep.report.footnotes import help_at_test, help_notes, marked, replay_notes
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report, latex_label
from clsweep.report.notes import failure_notes, why_the_defaults_won
from clsweep.report.phrases import joined
from clsweep.report.score_text import mean_and_sd, measured, signed
from clsweep.report.scores import ScoredTable, Tuning
from clsweep.report.search_result import SearchResult
from clsweep.report.statistics import summarise
from clsweep.report.typeset import formulas_of, symbol
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial, pareto_front, signs
from clsweep.store.files import redact


def trials_grid(result: SearchResult, most: int | None) -> TextTable:
    """With the `most` best trials and as many unscored ones, or with all."""
    state = result.state
    objectives, keys = state.search.objectives, state.search.keys
    front = {trial.number for trial in pareto_front(state.trials, signs(objectives))}
    best = state.ranked()[: most and max(most, len(front))]
    unscored = [trial for trial in state.trials if trial.values is None][:most]
    rows, labelled = [], []
    for trial in [*best, *unscored]:
        runs = result.settings_of(trial)
        labelled += [(trial_label(trial), run) for run in runs]
        outcome = "Pareto front" if trial.number in front and len(objectives) > 1 else trial.state
        values = [f"{value:.2f}" for value in trial.values] if trial.values else [""] * len(objectives)
        params = [label_of(key, trial.params[key]).rpartition("=")[2] if key in trial.params else "" for key in keys]
        scores = [TextCell(value, trial.number in front and not help_at_test(*runs)) for value in values]
        rows.append(
            [
                TextCell(marked(trial_label(trial), *runs)),
                TextCell(outcome, has_gaps=not trial.values),
                *scores,
                TextCell(f"{state.reach(trial):.3g}"),
                *map(TextCell, params),
            ]
        )
    caption = (
        f"{len(rows)} of {len(state.trials)} trials. A score is the {state.settings.aggregate} over the streams"
        f" that the trial reached, of {len(state.streams)}; compare only scores over equally many."
        + (" A stream that was paused counts by its share." if state.rules.rungs[0].share < 1 else "")
    )
    headings = ["", "state", *map(symbol, objectives), "streams", *(key.partition(".")[2] for key in keys)]
    held_out = f"Trials hold out {_held_out(state)}, and are scored on that{_elsewhere(state)}.{_reused(state)}"
    notes = [str(result.scale), held_out, *replay_notes(labelled), *help_notes(labelled)]
    notes += [*result.remarks([*best, *unscored]), *failure_notes(state)]
    title = joined(state.search.name, "Trials on the validation split")
    label = latex_label(f"{result.report.experiment.name} {state.search.name} trials")
    return TextTable(title, headings, rows, caption, notes, formulas=formulas_of(objectives), label=label)


def tuning_grid(report: Report, table: ScoredTable, columns: list[int]) -> TextTable:
    """Of columns that show the same searches, each in another of their scenarios."""
    by_row = {r: {c: each for c in columns if (each := row[c])} for r, row in enumerate(table.tunings or ())}
    by_row = {r: own for r, own in by_row.items() if own}
    first = {r: next(iter(own.values())) for r, own in by_row.items()}
    states = [tuning.search_state for tuning in first.values()]
    metric, rows, details = _metric_of(table, columns, states), list[list[TextCell]](), set[int]()

    def figures(r: int, c: int) -> list[TextCell]:
        scores = [own[metric] for own in (by_row[r][c].untuned, table.scores[r][c])]
        return [
            *(TextCell(measured(s), has_gaps=s.has_gaps) for s in scores),
            TextCell(signed(by_row[r][c].gains[metric])),
        ]

    for (r, own), state in zip(by_row.items(), states, strict=True):
        cost = [len(state.trials) * bool(state.search.space), f"{first[r].runs_worth:.1f}"]
        spent = [TextCell(str(each)) for each in (*cost, timedelta(seconds=round(state.seconds)))]
        whole = figures(r, *own) if len(own) == 1 else _overall(report.searches[state.search], metric, len(by_row))
        rows.append([TextCell(table.row_names[r]), *whole, *spent])
        for c in own if len(own) > 1 else ():
            details.add(len(rows))
            rows.append([TextCell(table.column_names[c]), *figures(r, c), *[TextCell("")] * len(spent)])
    terms = {state: _terms(state) for state in states if state.search.space}
    are_alike = len(set(terms.values())) == 1
    caption = [
        f"Each row had {next(iter(terms.values()))}." if are_alike else "",
        f"A row's figure is the {' or '.join({s.settings.aggregate: 0 for s in states})} of its scenarios."
        * bool(details),
        "The scores here are on the test set, with seeds that the search never met.",
        "The cost is in whole runs, and in the time of one job.",
    ]
    notes = [
        " ".join(
            [
                f"{table.row_names[r]}: {_outcome(tuning)}.{_reused(state)}",
                *([f"It had {terms[state]}."] if state in terms and not are_alike else []),
                *failure_notes(state),
            ]
        )
        for (r, tuning), state in zip(first.items(), states, strict=True)
    ]
    shown = symbol(metric)
    return TextTable(
        joined(
            table.title,
            states[0].search.labels["column"] if details else table.column_names[columns[0]],
            "what tuning gave",
        ),
        ["", f"{shown} untuned", f"{shown} tuned", "gain", "trials", "cost in runs", "cost in time"],
        rows,
        " ".join(filter(None, caption)),
        notes,
        details=frozenset(details),
        formulas=table.formulas,
        label=f"{table.label}-tuning",
    )


def tuning_grids(report: Report, table: ScoredTable) -> Iterator[TextTable]:
    """One for each column of the file's table."""
    groups: dict[str, list[int]] = {}
    for c, column in enumerate(zip(*table.tunings or (), strict=True)):
        if tuning := next(filter(None, column), None):
            groups.setdefault(tuning.search_state.search.labels["column"], []).append(c)
    for columns in groups.values():
        # Scenarios that have no metric in common cannot be shown together.
        is_shared = any(all(each in table.column_metrics[c] for c in columns) for each in table.metrics)
        yield from (tuning_grid(report, table, own) for own in ([columns] if is_shared else [[c] for c in columns]))


def _metric_of(table: ScoredTable, columns: list[int], states: list[SearchState]) -> str:
    """The rows' objective if they have the same, and else the table's first metric."""
    objectives = {state.search.objectives[0] for state in states}
    wanted = [*(objectives if len(objectives) == 1 else ()), *table.column_metrics[columns[0]]]
    return next(each for each in wanted if all(each in table.column_metrics[c] for c in columns))


def _overall(result: SearchResult, metric: str, comparisons: int) -> list[TextCell]:
    by_seed = [result.by_seed(trial, metric) for trial in (Trial(0, {}), *result.state.finalists[:1])]
    summaries = [summarise(values) if values else None for values in (*by_seed, None)[:2]]
    texts = [mean_and_sd(each.mean, each.sd) if each else "" for each in summaries]
    return list(map(TextCell, [*texts, signed(result.gain(metric, comparisons))]))


def _terms(state: SearchState) -> str:
    return f"up to {state.settings.budget}, scored on {_held_out(state)}{_elsewhere(state)}"


def _elsewhere(state: SearchState) -> str:
    overrides = ", ".join(label_of(each.dotted, each.value) for each in state.search.tuned_on)
    return f" with {redact(overrides)}" if overrides else ""


def _reused(state: SearchState) -> str:
    count = state.scheduler.reused
    return f" It took over {counted(count, 'trial')} from an earlier search." if count else ""


def chosen_settings(state: SearchState, trial: Trial) -> str:
    """Less what has no effect beside the rest."""
    runs = state.search.runs(trial.params)
    effective = (key for key in trial.params if any(key in run.settings() and has_effect(run, key) for run in runs))
    return ", ".join(label_of(key, trial.params[key]) for key in effective)


def _held_out(state: SearchState) -> str:
    share = state.settings.validation
    runs = (state.plan.bind(run, 0, share) for run in state.search.runs({}))
    kinds = ("the last training domain" if run.tasks < run.scenario.tasks else "" for run in runs)
    return " or ".join(dict.fromkeys(kind or f"{100 * share:g}% of the training data" for kind in kinds))


def _outcome(tuning: Tuning) -> str:
    if not tuning.search_state.search.space:
        return "nothing is tuned"
    if tuning.winner is None:
        return "no winner yet"
    if tuning.winner.number:
        return chosen_settings(tuning.search_state, tuning.winner)
    why = why_the_defaults_won(tuning.search_state)
    return f"the untuned settings stand, as {why}" if why else "the untuned settings won"
