"""A search as text: its trials, and what tuning gave a table's rows."""

from datetime import timedelta

from clsweep.errors import counted
from clsweep.experiment.effects import has_effect
from clsweep.experiment.tables import label_of
from clsweep.report.footnotes import help_at_test, help_notes, marked, replay_notes
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report, latex_label
from clsweep.report.notes import failure_notes, why_the_defaults_won
from clsweep.report.phrases import joined
from clsweep.report.score_text import measured, signed
from clsweep.report.scores import ScoredTable, Tuning
from clsweep.report.typeset import formulas_of, symbol
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial, pareto_front, signs
from clsweep.store.files import redact


def trials_grid(report: Report, state: SearchState, most: int | None) -> TextTable:
    """With the `most` best trials and as many unscored ones, or with all."""
    objectives, keys = state.search.objectives, state.search.keys
    front = {trial.number for trial in pareto_front(state.trials, signs(objectives))}
    best = state.ranked()[: most and max(most, len(front))]
    unscored = [trial for trial in state.trials if trial.values is None][:most]
    rows, labelled = [], []
    for trial in [*best, *unscored]:
        runs = report.trial_runs(trial)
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
    held_out = f"Trials hold out {_held_out(state)}, and are scored on that."
    notes = [str(report.trials_scale), held_out, *replay_notes(labelled), *help_notes(labelled)]
    notes += [*report.trials_remarks([*best, *unscored]), *failure_notes(state)]
    title, label = "Trials on the validation split", f"{latex_label(report.experiment.name)}-trials"
    return TextTable(title, headings, rows, caption, notes, formulas=formulas_of(objectives), label=label)


def tuning_grid(table: ScoredTable, column: int) -> TextTable:
    tunings = {r: tuning for r, row in enumerate(table.tunings or ()) if (tuning := row[column])}
    metric = table.column_metrics[column][0]
    rows = [
        [
            TextCell(table.row_names[r]),
            TextCell(measured(tuning.untuned[metric]), has_gaps=tuning.untuned[metric].has_gaps),
            TextCell(measured(table.scores[r][column][metric]), has_gaps=table.scores[r][column][metric].has_gaps),
            TextCell(signed(tuning.gains[metric])),
            TextCell(str(len(tuning.search_state.trials) if tuning.search_state.search.space else 0)),
            TextCell(f"{tuning.runs_worth:.1f}"),
            TextCell(str(timedelta(seconds=round(tuning.search_state.seconds)))),
        ]
        for r, tuning in tunings.items()
    ]
    state = next(iter(tunings.values())).search_state
    settings, elsewhere = (
        state.settings,
        ", ".join(label_of(each.dotted, each.value) for each in state.search.tuned_on),
    )
    caption = (
        f"Each row had up to {counted(settings.trials, 'trial')}, scored on {_held_out(state)}"
        f"{f' with {redact(elsewhere)}' if elsewhere else ''}. The scores here are on the test set, with"
        " seeds that the search never met. The cost is in whole runs, and in the time of one job."
    )
    chosen = [
        " ".join([f"{table.row_names[r]}: {_outcome(tuning)}.", *failure_notes(tuning.search_state)])
        for r, tuning in tunings.items()
    ]
    headings = [
        "",
        f"{symbol(metric)} untuned",
        f"{symbol(metric)} tuned",
        "gain",
        "trials",
        "cost in runs",
        "cost in time",
    ]
    title = joined(table.title, table.column_names[column], "what tuning gave")
    return TextTable(title, headings, rows, caption, chosen, formulas=table.formulas, label=f"{table.label}-tuning")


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
        return "it has nothing to tune"
    if tuning.winner is None:
        return "no winner yet"
    if tuning.winner.number:
        return chosen_settings(tuning.search_state, tuning.winner)
    why = why_the_defaults_won(tuning.search_state)
    return f"the untuned settings stand, as {why}" if why else "the untuned settings won"
