"""Notes on what a search left out."""

from clsweep.errors import counted
from clsweep.experiment.tune_section import unsearched
from clsweep.report.model import Report
from clsweep.search.state import RESULT_LOST, SearchState
from clsweep.search.trials import Trial

_CAUSES_SHOWN, _NUMBERS_SHOWN = 8, 8


def unsearched_note(state: SearchState) -> str | None:
    keys = unsearched(state.search)
    return f"Of the learner's own keys, tuning did not search {', '.join(keys)}." if keys else None


def failure_notes(state: SearchState) -> list[str]:
    """A sentence for each cause."""
    by_cause: dict[str, list[Trial]] = {}
    for trial in (trial for trial in state.trials if trial.state == "failed"):
        by_cause.setdefault(trial.failure or RESULT_LOST, []).append(trial)
    notes = [f"{_named(trials)} failed: {cause.rstrip('.')}." for cause, trials in by_cause.items()]
    if rest := [trial for trials in list(by_cause.values())[_CAUSES_SHOWN:] for trial in trials]:
        return [
            *notes[:_CAUSES_SHOWN],
            f"{counted(len(rest), 'other trial')} failed, with the causes in the JSON report.",
        ]
    return notes


def why_the_defaults_won(state: SearchState) -> str | None:
    """None if they won a contest."""
    challengers = state.trials[1:]
    if any(trial.state == "complete" for trial in challengers):
        return None
    if not challengers:
        return "no other settings were tried"
    if all(trial.state == "failed" for trial in challengers):
        return "every other trial failed"
    return "no other trial was trained to its end, which `clsweep run` now does"


def retry_note(report: Report) -> str | None:
    """A trial that diverged or has no score lost on its merits. One that met an error may be the best."""
    errors = {failure["reason"] for failure in report.failures.values() if not failure["permanent"]} | {RESULT_LOST}
    erred = sum(trial.failure in errors for state in report.search_states for trial in state.trials)
    if not erred:
        return None
    return (
        f"Errors kept {counted(erred, 'trial')} out of the ranking, so a winner may change. `clsweep run` tries again."
    )


def _named(trials: list[Trial]) -> str:
    numbers = ", ".join(str(trial.number) for trial in trials[:_NUMBERS_SHOWN])
    more = f" and {len(trials) - _NUMBERS_SHOWN:,} more" if trials[_NUMBERS_SHOWN:] else ""
    return f"Trial{'s' * (len(trials) > 1)} {numbers}{more}"
