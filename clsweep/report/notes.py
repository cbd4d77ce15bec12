"""Notes on a whole report: features that have collapsed, and what a search left out."""

from clsweep.errors import counted
from clsweep.experiment.tune_section import unsearched
from clsweep.report.model import Report
from clsweep.report.phrases import joined, listed, quoted
from clsweep.search.state import RESULT_LOST, SearchState
from clsweep.search.trials import Trial

#: The mean cosine between the features of different classes' images, from which they count as collapsed.
#: L2P on DINOv2-S ends near chance at 0.87, and learners that learn end at 0.8 or less.
COLLAPSED_SIMILARITY = 0.85
_CAUSES_SHOWN, _NUMBERS_SHOWN = 8, 8


def is_collapsed(similarity: float | None) -> bool:
    return similarity is not None and similarity >= COLLAPSED_SIMILARITY


def collapse_note(report: Report) -> str | None:
    """One for the whole report. A configuration that stands in several tables is named once."""
    named: dict[str, str] = {}
    for table in report.tables:
        for r, row in enumerate(table.rows):
            for c, column in enumerate(table.columns):
                if is_collapsed(similarity := table.similarities[r][c]):
                    label = joined(row.label, column.label if len(table.columns) > 1 else "")
                    where = f" in {quoted(table.title)}" if len(report.tables) > 1 else ""
                    named.setdefault(table.runs[r][c][0].configuration, f"{quoted(label)}{where} ({similarity:.2f})")
    if not named:
        return None
    return (
        f"Features have collapsed for {listed(list(named.values()))}. The number is the mean cosine between test"
        f" images of different classes, and at {COLLAPSED_SIMILARITY} or more the head can hardly tell the images"
        " apart. Try another backbone, such as timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, or a lower train.lr"
        " if the learner trains its backbone; see docs/results.md."
    )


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
