"""A search's history, what each key did, and the Pareto front. Scores are those of the table of trials."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, combinations
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from clsweep.report.figures.axes import MARGIN_INCHES, capitalised, metric_label, name_ticks, place_values, whole_ticks
from clsweep.report.figures.canvas import ALARM, COLOURS, FAINT, LINE_INCHES, TYPE_SIZE, Canvas
from clsweep.report.figures.chart import Chart, batches
from clsweep.report.footnotes import help_notes, replay_notes
from clsweep.report.phrases import joined
from clsweep.report.typeset import formulas_of, symbol
from clsweep.report.words import key_words, shown_choice
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial, pareto_front, signs

_FEWEST_FOR_IMPORTANCES, _MOST_KEYS, _KEYS_A_FIGURE, _MOST_NUMBERED = 8, 12, 6, 12
#: By a trial's state.
_DOTS: dict[str, dict[str, Any]] = {
    "complete": {"label": "Complete", "color": COLOURS[0], "zorder": 2.1},
    "pruned": {"label": "Stopped early", "color": FAINT, "markerfacecolor": "white"},
    "paused": {"label": "Paused", "color": COLOURS[4], "markerfacecolor": "white"},
    "running": {"label": "Running", "color": COLOURS[4]},
}
_STOPPED = " A trial that was stopped early saw less of the streams, so its score does not compare with the rest."


def search_charts(state: SearchState, formulas: frozenset[str] = frozenset()) -> Iterator[Chart]:
    scored = [trial for trial in state.trials if trial.values and all(map(math.isfinite, trial.scores[0]))]
    if not (scored and state.search.space):
        return
    states = Counter(trial.state for trial in state.trials if trial.state in ("failed", "running"))
    notes = [f"Trials: {', '.join(f'{count} {each}' for each, count in states.items())}."] if states else []
    labelled = [(trial_label(trial), run) for trial in scored for run in state.search.runs(trial.params)]
    notes += [*replay_notes(labelled), *help_notes(labelled, marks_best=False)]
    stopped = _STOPPED if any(trial.state != "complete" for trial in scored) else ""

    def chart(kind: str, title: str, explanation: str, draw: Any) -> Chart:
        cell = cell_of(state)
        title, own = f"{title}: {cell}" if cell else title, formulas | formulas_of(state.search.objectives)
        return Chart(kind, title, explanation, draw, cell, subject_of(state), notes, formulas=own)

    explanation = f"Each trial's last score on the validation split.{stopped}"
    yield chart("search-history", "History of the search", explanation, partial(_draw_history, state))
    shown = partial(shown_choice, state.search)
    keys = [key for key in state.search.keys if len({shown(t.params[key]) for t in scored if key in t.params}) > 1]
    for own in batches(keys, _KEYS_A_FIGURE):
        draw = partial(_draw_slices, state, scored, own)
        yield chart("search-keys", "Score against each setting", f"{explanation} The other settings vary too.", draw)
    if len(keys) > 1 and len(scored) >= _FEWEST_FOR_IMPORTANCES:
        explanation = (
            f"PED-ANOVA on the first scores of {len(scored)} trials. It is only a hint, since trials are few, noisy"
            " and not drawn evenly."
        )
        draw = partial(_draw_importances, state, scored)
        yield chart("search-importances", "Importance of each setting", explanation, draw)
    if len(state.search.objectives) > 1:
        explanation = "No trial beats one on the front in every objective at once. Numbers are trials."
        yield chart("search-pareto", "Pareto front", explanation, partial(_draw_front, state))


def cell_of(state: SearchState) -> str:
    """Which cell of a tuned table a search is for. Empty for a file's own search."""
    return joined(*state.search.labels.values())


def subject_of(state: SearchState) -> str:
    return f"search {cell_of(state)}"


def importances(state: SearchState, scored: list[Trial], index: int) -> dict[str, float]:
    """Of each key for one objective. Only the first rung has a score from every trial."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from clsweep.search.sampler import quiet_optuna, sampled_study

    sign = signs(state.search.objectives)[index]
    with quiet_optuna():  # it warns that trials are few, which the caption says itself
        study = sampled_study((trial, sign * trial.scores[0][index]) for trial in scored)
        return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator())


def _draw_dots(axes: Axes, places: list[tuple[Trial, float]], objective: int) -> None:
    for state, style in _DOTS.items():
        if points := [(x, trial.values[objective]) for trial, x in places if trial.state == state and trial.values]:
            axes.plot([x for x, _ in points], [y for _, y in points], "o", **style)


def _legend(canvas: Canvas) -> None:
    lines = (line for axes in canvas.figure.axes for line in axes.lines if np.size(line.get_xdata()))
    entries: dict[str, Artist] = {str(line.get_label()): line for line in lines}
    if len(entries) > 1:
        canvas.legend(list(entries.items()))


def _draw_history(state: SearchState, canvas: Canvas) -> None:
    objectives = state.search.objectives
    complete = [trial for trial in state.trials if trial.state == "complete"]
    failed = [trial.number for trial in state.trials if trial.state == "failed"]
    for index, axes in enumerate(canvas.panels(len(objectives), 2.0 if len(objectives) == 1 else 1.85)):
        _draw_dots(axes, [(trial, trial.number) for trial in state.trials], index)
        if complete:
            better = max if signs(objectives)[index] > 0 else min
            best = list(accumulate((trial.scores[-1][index] for trial in complete), better))
            numbers = [trial.number for trial in (*complete, state.trials[-1])]
            axes.step(numbers, [*best, best[-1]], where="post", color=COLOURS[1], zorder=1.9, label="Best so far")
        if failed:  # along the foot, since they have no score
            foot = axes.get_xaxis_transform()
            axes.plot(failed, [0] * len(failed), "x", color=ALARM, transform=foot, clip_on=False, label="Failed")
        whole_ticks(axes.xaxis, canvas.panel_width - MARGIN_INCHES, 0.3)
        axes.set(xlabel="Trial", ylabel=_axis_label(objectives[index]))
    _legend(canvas)


def _draw_slices(state: SearchState, scored: list[Trial], keys: list[str], canvas: Canvas) -> None:
    grid = canvas.panels(len(keys), 1.45 if len(keys) > 1 else 2.0, 1.5 if len(keys) > 2 else 2.1, sharey=True)
    for axes, key in zip(grid, keys, strict=True):
        trials = [trial for trial in scored if key in trial.params]
        values = [shown_choice(state.search, trial.params[key]) for trial in trials]
        places = place_values(canvas, axes, key, values)
        _draw_dots(axes, [(trial, places[value]) for trial, value in zip(trials, values, strict=True)], 0)
        axes.set_xlabel(canvas.text(capitalised(key_words(key)), canvas.panel_width - 0.4, TYPE_SIZE + 1))
    canvas.figure.supylabel(_axis_label(state.search.objectives[0]))
    _legend(canvas)


def _draw_importances(state: SearchState, scored: list[Trial], canvas: Canvas) -> None:
    objectives = state.search.objectives
    shares = [list(importances(state, scored, index).items())[:_MOST_KEYS] for index in range(len(objectives))]
    grid = canvas.panels(len(objectives), MARGIN_INCHES + 1.4 * LINE_INCHES * max(map(len, shares)), narrowest=3)
    for axes, objective, own in zip(grid, objectives, shares, strict=True):
        bars = axes.barh(range(len(own)), [share for _, share in own], height=0.6, color=COLOURS[0])
        axes.bar_label(bars, fmt="{:.2f}", padding=2)
        names = [capitalised(key_words(key)) for key, _ in own]
        name_ticks(canvas, axes.yaxis, names, canvas.panel_height - MARGIN_INCHES)
        axes.yaxis.set_inverted(True)
        axes.yaxis.grid(False)
        axes.set(xlim=(0, 1.15), xlabel=f"Importance for {symbol(objective)}")


def _draw_front(state: SearchState, canvas: Canvas) -> None:
    objectives = state.search.objectives
    front = pareto_front(state.trials, signs(objectives))
    rest = [trial for trial in state.trials if trial.state == "complete" and trial not in front]
    pairs = list(combinations(range(len(objectives)), 2))[:3]
    for axes, pair in zip(canvas.panels(len(pairs), 2.3), pairs, strict=True):
        others = [[trial.scores[-1][index] for trial in rest] for index in pair]
        axes.plot(*others, "o", color="#aab2be", label="Other trials")
        numbers: dict[tuple[float, float], list[str]] = {}
        for trial in front:
            numbers.setdefault((trial.scores[-1][pair[0]], trial.scores[-1][pair[1]]), []).append(str(trial.number))
        points = sorted(numbers)
        # Seen along two of three objectives, a front is not a line.
        style = "o-" if len(objectives) == 2 else "o"
        axes.plot([x for x, _ in points], [y for _, y in points], style, color=COLOURS[1], label="Pareto front")
        beyond = (6 * signs(objectives)[pair[0]], 6 * signs(objectives)[pair[1]])  # where no other trial lies
        for point in points if len(points) <= _MOST_NUMBERED else ():
            label = canvas.text(", ".join(numbers[point]), 0.5, lines=2)
            axes.annotate(label, point, beyond, textcoords="offset points", ha="center", va="center")
        axes.margins(0.1)
        axes.set(xlabel=_axis_label(objectives[pair[0]]), ylabel=_axis_label(objectives[pair[1]]))
    _legend(canvas)


def _axis_label(objective: str) -> str:
    return f"{metric_label(objective)}, validation"
