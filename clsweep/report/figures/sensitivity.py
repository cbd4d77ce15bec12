"""How a table's metrics answer to its swept keys. A point is always one cell: no other key is averaged out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from clsweep.metrics import limits_of, sign_of
from clsweep.report.figures.cells import (
    ScoredCell,
    all_cells,
    choice_notes,
    first_and_best,
    footnotes,
    gap_notes,
    spread_footnotes,
)
from clsweep.report.figures.chart import (
    ALARM,
    COLOURS,
    FAINT,
    Chart,
    heat_map,
    key_text,
    legend,
    metric_text,
    name_ticks,
    panels,
    place_values,
    value_text,
    write_in,
)
from clsweep.report.footnotes import MARK, marked
from clsweep.report.model import Report
from clsweep.report.phrases import joined
from clsweep.report.scores import ScoredTable
from clsweep.report.statistics import FEWEST_SEEDS
from clsweep.report.text import gaps_of

_LAMBDA = "learner.lambda"
_MOST_METRICS, _MOST_LEVELS, _MOST_WORDED = 3, 4, 8
_BARS = (
    f"Points are means over seeds. From {FEWEST_SEEDS} seeds up, bars are ± one sd, within what the metric can be."
    " A hollow point lacks some of its seeds."
)


@dataclass(frozen=True)
class Series:
    label: str
    #: By the value of the key.
    cells: dict[Any, ScoredCell]


@dataclass(frozen=True)
class ReferenceLine:
    """A cell that has no place on the x axis, and is drawn across it."""

    label: str
    cell: ScoredCell
    colour: str
    style: Any = "--"


def sensitivity_charts(report: Report, table: ScoredTable) -> Iterator[Chart]:
    cells = all_cells(table)
    lambda_chart = _lambda_chart(report, table, cells)
    if lambda_chart:
        yield lambda_chart
    for key in _swept_values(cells):
        if not (lambda_chart and key == _LAMBDA):
            yield from _key_chart(report, table, cells, key)


def pair_charts(_report: Report, table: ScoredTable) -> Iterator[Chart]:
    cells = all_cells(table)
    values = _swept_values(cells)
    for keys in combinations(values, 2):
        within = [cell for cell in cells if set(keys) <= set(cell.swept)]
        if _measured(within):
            rest = max(within, key=lambda cell: cell.rank).label_without(*keys)
            shown = [cell for cell in within if cell.label_without(*keys) == rest]
            notes = gap_notes(shown) + ([f"Shows only {rest}, which has the best cell."] if shown != within else [])
            names = [key_text(key) for key in keys]
            draw = partial(
                _draw_pair, shown, {key: values[key] for key in keys}, _measured(shown)[:2] or _measured(within)[:1]
            )
            caption = "Means over seeds. A cell has no colour if it lacks seeds, or has help that others lack."
            foot = footnotes(table, shown)
            yield Chart("grid", " × ".join(names), caption, draw, joined(table.name, *names), table, notes, foot)


def _measured(cells: list[ScoredCell]) -> list[str]:
    """The first few of the metrics that have a value in these cells."""
    found = dict.fromkeys(metric for cell in cells for metric, score in cell.scores.items() if score.summary)
    return list(found)[:_MOST_METRICS]


def _swept_values(cells: list[ScoredCell]) -> dict[str, list[Any]]:
    values: dict[str, dict[Any, None]] = {}
    for cell in cells:
        for key, value in cell.swept.items():
            values.setdefault(key, {})[value] = None
    return {key: list(own) for key, own in values.items() if len(own) > 1}


def _key_chart(report: Report, table: ScoredTable, cells: list[ScoredCell], key: str) -> Iterator[Chart]:
    groups: dict[str, list[ScoredCell]] = {}
    for cell in cells:
        if key in cell.swept:
            groups.setdefault(cell.label_without(key), []).append(cell)
    shown = first_and_best(list(groups.values()), len(COLOURS))
    if not (metrics := _measured([cell for group in shown for cell in group])):
        return
    lines = [Series(group[0].label_without(key), {cell.swept[key]: cell for cell in group}) for group in shown]
    others = [cell for cell in cells if key not in cell.swept]
    levels = [
        ReferenceLine(cell.label, cell, FAINT, style) for cell, style in zip(others, ("--", ":", "-."), strict=False)
    ]
    notes = [
        *gap_notes(cells),
        *choice_notes(len(shown), len(groups), "lines: the first and the best"),
        *choice_notes(len(levels), len(others), "named rows"),
    ]
    draw = partial(_draw_lines, key_text(key), lines, levels, metrics)
    title = f"Sensitivity to {key_text(key)}"
    foot = spread_footnotes(report, table, _drawn(lines, levels))
    yield Chart("sensitivity", title, _BARS, draw, joined(table.name, key_text(key)), table, notes, foot)


def _lambda_chart(report: Report, table: ScoredTable, cells: list[ScoredCell]) -> Chart | None:
    """Cells are matched by their settings, so named rows serve as well as a grid."""
    groups: dict[str, dict[Any, ScoredCell]] = {}
    for cell in cells:
        if "lambda" in cell.runs[0].learner.effective():
            settings = cell.runs[0].settings()
            value = settings.pop(_LAMBDA)
            groups.setdefault(repr(settings), {}).setdefault(value, cell)
    compared = [group for group in groups.values() if "dynamic" in group and len(group) > 1]
    used = [cell for group in compared for cell in group.values()]
    if not (metrics := _measured(used)):
        return None
    lines, levels = [], []
    for group, colour in zip(compared[:_MOST_LEVELS], COLOURS, strict=False):
        dynamic = group.pop("dynamic")
        rest = dynamic.label_without(_LAMBDA) if len(compared) > 1 else ""
        lines.append(Series(joined("fixed λ", rest), group))
        levels.append(ReferenceLine(joined("dynamic λ", rest), dynamic, colour if len(compared) > 1 else COLOURS[1]))
    notes = gap_notes(used) + choice_notes(len(lines), len(compared), "comparisons")
    caption = f"{_BARS} The dashed line and its band are the dynamic λ."
    draw = partial(_draw_lines, "fixed λ", lines, levels, metrics)
    foot = spread_footnotes(report, table, _drawn(lines, levels))
    return Chart("lambda", "Fixed against dynamic λ", caption, draw, table.name, table, notes, foot)


def _drawn(lines: list[Series], levels: list[ReferenceLine]) -> list[ScoredCell]:
    return [*(cell for line in lines for cell in line.cells.values()), *(level.cell for level in levels)]


def _draw_lines(
    name: str, lines: list[Series], levels: list[ReferenceLine], metrics: list[str], figure: Figure
) -> None:
    for axes, metric in zip(panels(figure, len(metrics), width=3.7), metrics, strict=True):
        places = place_values(axes, [value for line in lines for value in line.cells])
        for index, line in enumerate(lines):
            _draw_line(axes, line, places, metric, COLOURS[index], shift=2.5 * (index - (len(lines) - 1) / 2))
        for level in levels:
            if summary := level.cell.scores[metric].summary:
                axes.axhline(summary.mean, color=level.colour, linestyle=level.style, linewidth=1.2)
                if band := summary.band(limits_of(metric)):
                    axes.axhspan(*band, color=level.colour, alpha=0.09, linewidth=0)
        axes.margins(x=0.08)
        axes.set(xlabel=name, ylabel=metric_text(metric))
    entries = {line.label or name: Line2D([], [], color=c, marker="o") for line, c in zip(lines, COLOURS, strict=False)}
    for level in levels:
        entries[marked(level.label, level.cell.runs[0])] = Line2D([], [], color=level.colour, linestyle=level.style)
    if len(entries) > 1:
        legend(figure, entries)


def _draw_line(axes: Axes, line: Series, places: dict[Any, float], metric: str, colour: str, shift: float) -> None:
    """Lines are `shift` points apart, so that their bars do not hide one another."""
    cells = [line.cells[value] for value in sorted(line.cells, key=places.__getitem__)]
    scores = [cell.scores[metric] for cell in cells]
    x = np.array(sorted(places[value] for value in line.cells))
    mean = np.array([score.summary and score.summary.mean for score in scores], dtype=float)
    bands = [score.summary.band(limits_of(metric)) if score.summary else None for score in scores]
    low, high = np.array([band or (None, None) for band in bands], dtype=float).T
    is_partial = np.array([score.has_gaps for score in scores])
    drawn = [
        axes.vlines(x, low, high, color=colour, linewidth=1, alpha=0.7),
        *axes.plot(x, mean, color=colour, marker="o"),
        *axes.plot(x[is_partial], mean[is_partial], "o", color=colour, markerfacecolor="white"),
    ]
    for artist in drawn:
        artist.set_transform(offset_copy(axes.transData, axes.get_figure(root=True), x=shift, units="points"))
    for cell, point in zip(cells, zip(x, mean, strict=True), strict=True):
        if cell.is_helped:
            axes.annotate(MARK, point, (shift + 4, 3), textcoords="offset points", color=colour)


def _draw_pair(cells: list[ScoredCell], values: dict[str, list[Any]], metrics: list[str], figure: Figure) -> None:
    (across, xs), (down, ys) = values.items()
    height, is_mixed = min(4.5, 1.6 + 0.35 * len(ys)), not all(cell.is_helped for cell in cells)
    for axes, metric in zip(panels(figure, len(metrics), width=4.2, height=height), metrics, strict=True):
        means = np.full((len(ys), len(xs)), np.nan)
        for cell in cells:
            row, column, score = ys.index(cell.swept[down]), xs.index(cell.swept[across]), cell.scores[metric]
            if score.has_gaps:
                write_in(axes, row, column, "\n".join(gaps_of(score)) if len(xs) <= _MOST_WORDED else "×", ALARM)
            elif score.summary and cell.is_helped and is_mixed:  # the brightest colour would call it the best
                write_in(
                    axes, row, column, f"{score.summary.mean:.1f} {MARK}" if len(xs) <= _MOST_WORDED else MARK, FAINT
                )
            elif score.summary:
                means[row, column] = score.summary.mean
        image = heat_map(axes, means, 1, cmap="viridis_r" if sign_of(metric) < 0 else "viridis")
        name_ticks(axes.xaxis, list(map(value_text, xs)), start=1)
        name_ticks(axes.yaxis, list(map(value_text, ys)), start=1)
        axes.set(title=metric_text(metric), xlabel=key_text(across), ylabel=key_text(down))
        figure.colorbar(image, ax=axes)
