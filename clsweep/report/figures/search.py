"""A search's history, what each key did, and the Pareto front. All scores are on the validation split."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, combinations

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clsweep.report.figures.cells import choice_notes
from clsweep.report.figures.chart import (
    ALARM,
    COLOURS,
    FAINT,
    Chart,
    key_text,
    legend,
    metric_text,
    panels,
    place_values,
    wrapped,
)
from clsweep.report.footnotes import help_notes, replay_notes
from clsweep.report.model import Report
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial, pareto_front, signs

_FEWEST_FOR_IMPORTANCES, _MOST_KEYS, _MOST_NUMBERED = 8, 12, 12


def search_charts(report: Report) -> Iterator[Chart]:
    search_state = report.search_state
    scored = (
        [trial for trial in search_state.trials if trial.values and all(map(math.isfinite, trial.scores[0]))]
        if search_state
        else []
    )
    if search_state is None or not scored:
        return
    states = Counter(trial.state for trial in search_state.trials if trial.state in ("failed", "running"))
    gaps = [f"Trials: {', '.join(f'{count} {state}' for state, count in states.items())}."] if states else []
    labelled = [(trial_label(trial), run) for trial in scored for run in report.trial_runs(trial)]
    foot = [str(report.trials_scale), *replay_notes(labelled), *help_notes(labelled)]
    chart = partial(Chart, subject=search_state, notes=gaps, footnotes=foot)
    caption = (
        "Each trial's last score. A pruned trial saw less of the streams, so its score does not compare with the rest."
    )
    yield chart("search-history", "History", caption, partial(_draw_history, search_state))
    keys = [key for key in search_state.search.keys if len({t.params[key] for t in scored if key in t.params}) > 1]
    if keys:
        caption = "Scores at the first rung, where all trials saw the same streams. The other keys vary too."
        draw = partial(_draw_slices, search_state, scored, keys[:_MOST_KEYS])
        notes = gaps + choice_notes(_MOST_KEYS, len(keys), "keys")
        yield chart("search-keys", "Score against each key", caption, draw, notes=notes)
    if len(keys) > 1 and len(scored) >= _FEWEST_FOR_IMPORTANCES:
        caption = f"Optuna's PED-ANOVA on {len(scored)} first-rung scores. Trials are few, noisy and not drawn evenly."
        yield chart(
            "search-importances", "Importances: a hint only", caption, partial(_draw_importances, search_state, scored)
        )
    if len(search_state.search.objectives) > 1:
        caption = "No trial beats one on the front in every objective at once. Numbers are trials."
        yield chart("search-pareto", "Pareto front", caption, partial(_draw_front, search_state))


def importances(state: SearchState, scored: list[Trial], index: int) -> dict[str, float]:
    """Of each key for one objective. Only the first rung has a score from every trial."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from clsweep.search.sampler import quiet_optuna, sampled_study

    sign = signs(state.search.objectives)[index]
    with quiet_optuna():  # it warns that trials are few, which the figure says itself
        study = sampled_study((trial, sign * trial.scores[0][index]) for trial in scored)
        return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator())


def _draw_history(search_state: SearchState, figure: Figure) -> None:
    objectives, entries = search_state.search.objectives, {}
    styles = {
        "complete": {"color": COLOURS[0]},
        "pruned": {"color": FAINT, "markerfacecolor": "white"},
        "paused": {"color": COLOURS[4], "markerfacecolor": "white"},
        "running": {"color": COLOURS[4]},
    }
    complete = [trial for trial in search_state.trials if trial.state == "complete"]
    failed = [trial.number for trial in search_state.trials if trial.state == "failed"]
    for index, axes in enumerate(panels(figure, len(objectives), across=2, width=5.5)):
        for state, style in styles.items():
            if points := [(t.number, t.values[index]) for t in search_state.trials if t.state == state and t.values]:
                (entries[state],) = axes.plot(*zip(*points, strict=True), "o", **style)  # type: ignore[arg-type]
        if complete:
            best = list(
                accumulate((t.scores[-1][index] for t in complete), max if signs(objectives)[index] > 0 else min)
            )
            numbers = [trial.number for trial in (*complete, search_state.trials[-1])]
            (entries["best so far"],) = axes.step(
                numbers, [*best, best[-1]], where="post", color=COLOURS[1], zorder=1.9
            )
        if failed:  # along the foot, since they have no score
            foot = axes.get_xaxis_transform()
            (entries["failed"],) = axes.plot(failed, [0] * len(failed), "x", color=ALARM, transform=foot, clip_on=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.set(xlabel="trial", ylabel=_axis_label(objectives[index]))
    legend(figure, entries)


def _draw_slices(state: SearchState, scored: list[Trial], keys: list[str], figure: Figure) -> None:
    grid = panels(figure, len(keys), width=3.4, height=2.5, sharey=True)
    for axes, key in zip(grid, keys, strict=True):
        trials = [trial for trial in scored if key in trial.params]
        places = place_values(axes, [trial.params[key] for trial in trials])
        x, y = [places[trial.params[key]] for trial in trials], [trial.scores[0][0] for trial in trials]
        dots = axes.scatter(x, y, 20, [t.number for t in trials], cmap="viridis_r", vmin=0, vmax=scored[-1].number)
        axes.set_xlabel(key_text(key))
    figure.supylabel(_axis_label(state.search.objectives[0]), size=9)
    figure.colorbar(dots, ax=grid, label="trial", aspect=30, ticks=MaxNLocator(5, integer=True))


def _draw_importances(state: SearchState, scored: list[Trial], figure: Figure) -> None:
    objectives = state.search.objectives
    shares = [list(importances(state, scored, index).items())[:_MOST_KEYS] for index in range(len(objectives))]
    grid = panels(figure, len(objectives), across=2, height=1 + 0.35 * max(map(len, shares)))
    for axes, objective, own in zip(grid, objectives, shares, strict=True):
        bars = axes.barh(range(len(own)), [share for _, share in own], height=0.6, color=COLOURS[0])
        axes.bar_label(bars, fmt="{:.2f}", padding=3, size=8)
        axes.set_yticks(range(len(own)), [wrapped(name) for name, _ in own])
        axes.yaxis.set_inverted(True)
        axes.yaxis.grid(False)
        axes.set(xlim=(0, 1.1), xlabel=f"importance for {objective} (a hint only)")


def _draw_front(state: SearchState, figure: Figure) -> None:
    objectives, entries = state.search.objectives, {}
    front = pareto_front(state.trials, signs(objectives))
    rest = [trial for trial in state.trials if trial.state == "complete" and trial not in front]
    pairs = list(combinations(range(len(objectives)), 2))[:3]
    for axes, pair in zip(panels(figure, len(pairs), height=3.6), pairs, strict=True):
        others = [[trial.scores[-1][index] for trial in rest] for index in pair]
        (entries["other trials"],) = axes.plot(*others, "o", color="#aab2be")
        numbers: dict[tuple[float, float], list[str]] = {}
        for trial in front:
            numbers.setdefault((trial.scores[-1][pair[0]], trial.scores[-1][pair[1]]), []).append(str(trial.number))
        points = sorted(numbers)
        # Seen along two of three objectives, a front is not a line.
        style = "o-" if len(objectives) == 2 else "o"
        (entries["Pareto front"],) = axes.plot([x for x, _ in points], [y for _, y in points], style, color=COLOURS[1])
        beyond = (8 * signs(objectives)[pair[0]], 8 * signs(objectives)[pair[1]])  # where no other trial lies
        for point in points if len(points) <= _MOST_NUMBERED else ():
            label = wrapped(", ".join(numbers[point]), 12)
            axes.annotate(label, point, beyond, textcoords="offset points", size=8, ha="center", va="center")
        axes.margins(0.1)
        axes.set(xlabel=_axis_label(objectives[pair[0]]), ylabel=_axis_label(objectives[pair[1]]))
    legend(figure, entries)


def _axis_label(objective: str) -> str:
    return f"validation {metric_text(objective)}"
