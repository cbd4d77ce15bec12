"""A search as text: its trials, and the settings that it chose."""

from clsweep.errors import counted
from clsweep.experiment.effects import has_effect
from clsweep.experiment.variants import label_of
from clsweep.report.footnotes import help_at_test, help_notes, marked, replay_notes
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import latex_label
from clsweep.report.notes import failure_notes
from clsweep.report.phrases import joined
from clsweep.report.search_result import SearchResult
from clsweep.report.typeset import formulas_of, symbol
from clsweep.report.words import shown_choice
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
        params = [_label(state, trial, key).rpartition("=")[2] if key in trial.params else "" for key in keys]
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
    held_out = f"Trials hold out {_held_out(state)}, and are scored on that{_elsewhere(state)}."
    notes = [str(result.scale), held_out, *replay_notes(labelled), *help_notes(labelled)]
    notes += [*result.remarks([*best, *unscored]), *filter(None, [reuse_note(state)]), *failure_notes(state)]
    title = joined(state.search.name, "Trials on the validation split")
    label = latex_label(f"{result.report.experiment.name} {state.search.name} trials")
    return TextTable(title, headings, rows, caption, notes, formulas=formulas_of(objectives), label=label)


def chosen_settings(state: SearchState, trial: Trial) -> str:
    """Less what has no effect beside the rest."""
    runs = state.search.runs(trial.params)
    effective = (key for key in trial.params if any(key in run.settings() and has_effect(run, key) for run in runs))
    return ", ".join(_label(state, trial, key) for key in effective)


def _label(state: SearchState, trial: Trial, key: str) -> str:
    return label_of(key, shown_choice(state.search, trial.params[key]))


def scored_on(state: SearchState) -> str:
    return f"{_held_out(state)}{_elsewhere(state)}"


def reuse_note(state: SearchState) -> str | None:
    count = state.scheduler.reused
    return f"It took over {counted(count, 'trial')} from an earlier search." if count else None


def _elsewhere(state: SearchState) -> str:
    overrides = ", ".join(label_of(each.dotted, each.value) for each in state.search.tuned_on)
    return f" with {redact(overrides)}" if overrides else ""


def _held_out(state: SearchState) -> str:
    share = state.settings.validation
    runs = (state.plan.bind(run, 0, share) for run in state.search.runs({}))
    kinds = ("the last training domain" if run.tasks < run.scenario.tasks else "" for run in runs)
    return " or ".join(dict.fromkeys(kind or f"{100 * share:g}% of the training data" for kind in kinds))
