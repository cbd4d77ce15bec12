"""How a table's metrics answer to its swept keys. A point is always one cell: no other key is averaged out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from clsweep.metrics import limits_of, sign_of
from clsweep.report.figures.axes import capitalised, in_order, is_number, metric_label, place_values
from clsweep.report.figures.canvas import ALARM, COLOURS, FAINT, Canvas, line_style
from clsweep.report.figures.cells import ScoredCell, TableView, choice_notes, gap_notes, over_seeds
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.heat_maps import colour_bar, heat_map, write_in
from clsweep.report.footnotes import MARK, marked
from clsweep.report.phrases import joined
from clsweep.report.score_text import gaps_of
from clsweep.report.statistics import Summary
from clsweep.report.words import key_words, value_words

_LAMBDA = "learner.lambda"
_MOST_METRICS, _MOST_LEVELS, _MOST_WORDED = 3, 4, 5
_DASHES = ("--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5)))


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


def sensitivity_charts(view: TableView) -> Iterator[Chart]:
    lambda_chart = _lambda_chart(view)
    if lambda_chart:
        yield lambda_chart
    for key in _swept_keys(view.cells):
        if not (lambda_chart and key == _LAMBDA):
            yield from _key_chart(view, key)


def pair_charts(view: TableView) -> Iterator[Chart]:
    for keys in combinations(_swept_keys(view.cells), 2):
        within = [cell for cell in view.cells if set(keys) <= set(cell.swept)]
        if _measured(within):
            rest = max(within, key=lambda cell: cell.rank).label(*keys)
            shown = [cell for cell in within if cell.label(*keys) == rest]
            notes = gap_notes(shown) + ([f"Shows only {rest}, which has the best cell."] if shown != within else [])
            draw = partial(_draw_pair, shown, keys, _measured(shown)[:2] or _measured(within)[:1])
            explanation = over_seeds(shown, "Values")
            if any(cell.lead.has_gaps or cell.is_helped for cell in shown):
                explanation += " A cell has no colour if it lacks seeds, or has help that others lack."
            title = capitalised(" and ".join(map(key_words, keys)))
            yield view.chart("grid", title, explanation, draw, shown, notes, *map(_file_word, keys))


def _file_word(key: str) -> str:
    section, _, name = key.partition(".")
    return section if name == "name" else name


def _summary(cell: ScoredCell, metric: str) -> Summary | None:
    return cell.scores[metric].summary if metric in cell.scores else None


def _measured(cells: list[ScoredCell]) -> list[str]:
    """The first few of the metrics that have a value in these cells."""
    found = dict.fromkeys(metric for cell in cells for metric, score in cell.scores.items() if score.summary)
    return list(found)[:_MOST_METRICS]


def _swept_keys(cells: list[ScoredCell]) -> list[str]:
    values: dict[str, set[Any]] = {}
    for cell in cells:
        for key, value in cell.swept.items():
            values.setdefault(key, set()).add(value)
    return [key for key, own in values.items() if len(own) > 1]


def _key_chart(view: TableView, key: str) -> Iterator[Chart]:
    groups: dict[str, list[ScoredCell]] = {}
    for cell in view.cells:
        if key in cell.swept:
            groups.setdefault(cell.label(key), []).append(cell)
    shown = view.best_of(list(groups.values()), len(COLOURS))
    for other in reversed([] if view.is_chosen else [each for each in _swept_keys(view.cells) if each != key]):
        if all(other in group[0].swept for group in shown):  # the legend is in order too
            order = in_order(group[0].swept[other] for group in shown)
            shown.sort(key=lambda group: order.index(group[0].swept[other]))
    if not (metrics := _measured([cell for group in shown for cell in group])):
        return
    lines = [Series(group[0].label(key), {cell.swept[key]: cell for cell in group}) for group in shown]
    others = [cell for cell in view.cells if key not in cell.swept]
    levels = [ReferenceLine(cell.label(), cell, FAINT, style) for cell, style in zip(others, _DASHES, strict=False)]
    notes = [
        *choice_notes(len(shown), len(groups), "lines: the reference and the best"),
        *choice_notes(len(levels), len(others), "named rows"),
    ]
    draw, drawn = partial(_draw_lines, key, key_words(key), lines, levels, metrics), _drawn(lines, levels)
    title = f"Sensitivity to {key_words(key)}"
    yield view.chart("sensitivity", title, _bars(drawn), draw, drawn, gap_notes(drawn) + notes, _file_word(key))


def _lambda_chart(view: TableView) -> Chart | None:
    """Cells are matched by their settings, so named rows serve as well as a grid."""
    groups: dict[str, dict[Any, ScoredCell]] = {}
    for cell in view.cells:
        if "lambda" in cell.runs[0].learner.effective():
            settings = cell.runs[0].settings()
            value = settings.pop(_LAMBDA)
            groups.setdefault(repr(settings), {}).setdefault(value, cell)
    compared = [group for group in groups.values() if "dynamic" in group and len(group) > 1]
    if not (metrics := _measured([cell for group in compared for cell in group.values()])):
        return None
    lines, levels = [], []
    for group, colour in zip(compared[:_MOST_LEVELS], COLOURS, strict=False):
        dynamic = group.pop("dynamic")
        rest = dynamic.label(_LAMBDA) if len(compared) > 1 else ""
        lines.append(Series(joined("Fixed λ", rest), group))
        levels.append(ReferenceLine(joined("Dynamic λ", rest), dynamic, colour if len(compared) > 1 else COLOURS[1]))
    draw, drawn = partial(_draw_lines, _LAMBDA, "fixed λ", lines, levels, metrics), _drawn(lines, levels)
    notes = gap_notes(drawn) + choice_notes(len(lines), len(compared), "comparisons")
    return view.chart("lambda", "Fixed against dynamic λ", _bars(drawn), draw, drawn, notes)


def _bars(cells: list[ScoredCell]) -> str:
    hollow = " A hollow point lacks some of its seeds." if any(cell.lead.has_gaps for cell in cells) else ""
    return over_seeds(cells, "Points", "bars") + hollow


def _drawn(lines: list[Series], levels: list[ReferenceLine]) -> list[ScoredCell]:
    return [*(cell for line in lines for cell in line.cells.values()), *(level.cell for level in levels)]


def _draw_lines(
    key: str, name: str, lines: list[Series], levels: list[ReferenceLine], metrics: list[str], canvas: Canvas
) -> None:
    for axes, metric in zip(canvas.panels(len(metrics), 2.0 if len(metrics) == 1 else 1.55), metrics, strict=True):
        places = place_values(canvas, axes, key, [value for line in lines for value in line.cells])
        for index, line in enumerate(lines):
            _draw_line(axes, line, places, metric, line_style(index), shift=2 * (index - (len(lines) - 1) / 2))
        for level in levels:
            if summary := _summary(level.cell, metric):
                axes.axhline(summary.mean, color=level.colour, linestyle=level.style)
                if band := summary.band(limits_of(metric)):
                    axes.axhspan(*band, color=level.colour, alpha=0.09, linewidth=0)
        axes.margins(y=0.08)
        axes.set(xlabel=capitalised(name), ylabel=metric_label(metric))
    entries = [(line.label or capitalised(name), Line2D([], [], **line_style(at))) for at, line in enumerate(lines)]
    for level in levels:
        handle = Line2D([], [], color=level.colour, linestyle=level.style)
        entries.append((marked(level.label, level.cell.runs[0]), handle))
    if len(entries) > 1:
        canvas.legend(entries)


def _draw_line(
    axes: Axes, line: Series, places: dict[Any, float], metric: str, style: dict[str, Any], shift: float
) -> None:
    """Lines are `shift` points apart, so that their bars do not hide one another. Only numbers are joined."""
    values = in_order(line.cells)
    cells, x = [line.cells[value] for value in values], np.array([places[value] for value in values])
    summaries = [_summary(cell, metric) for cell in cells]
    mean = np.array([summary and summary.mean for summary in summaries], dtype=float)
    bands = [summary.band(limits_of(metric)) if summary else None for summary in summaries]
    low, high = np.array([band or (None, None) for band in bands], dtype=float).T
    is_partial, numbers = np.array([cell.lead.has_gaps for cell in cells]), sum(map(is_number, values))
    drawn = [
        axes.vlines(x, low, high, color=style["color"], linewidth=0.8, alpha=0.7),
        *axes.plot(x[:numbers], mean[:numbers], **style),
        *axes.plot(x[numbers:], mean[numbers:], linestyle="", **style),
        *axes.plot(x[is_partial], mean[is_partial], linestyle="", markerfacecolor="white", **style),
    ]
    for artist in drawn:
        artist.set_transform(offset_copy(axes.transData, axes.get_figure(root=True), x=shift, units="points"))
        artist.set_in_layout(False)
    for cell, point in zip(cells, zip(x, mean, strict=True), strict=True):
        if cell.is_helped:
            axes.annotate(MARK, point, (shift + 3, 2), textcoords="offset points", color=style["color"])


def _draw_pair(cells: list[ScoredCell], keys: tuple[str, str], metrics: list[str], canvas: Canvas) -> None:
    across, down = keys
    xs, ys = (in_order(cell.swept[key] for cell in cells) for key in keys)
    columns, rows = [value_words(across, x) for x in xs], [value_words(down, y) for y in ys]
    is_mixed, is_roomy = not all(cell.is_helped for cell in cells), len(xs) <= _MOST_WORDED
    grid = canvas.panels(len(metrics), min(3.4, 1 + 0.24 * len(ys)), narrowest=3)
    for axes, metric in zip(grid, metrics, strict=True):
        means = np.full((len(ys), len(xs)), np.nan)
        for cell in cells:
            row, column, summary = ys.index(cell.swept[down]), xs.index(cell.swept[across]), _summary(cell, metric)
            if cell.lead.has_gaps:
                write_in(axes, row, column, "\n".join(gaps_of(cell.lead)) if is_roomy else "×", ALARM)
            elif summary and cell.is_helped and is_mixed:  # the strongest colour would call it the best
                write_in(axes, row, column, f"{summary.mean:.2f} {MARK}" if is_roomy else MARK, FAINT)
            elif summary:
                means[row, column] = summary.mean
        colours = "viridis_r" if sign_of(metric) < 0 else "viridis"
        heat_map(canvas, axes, means, colours, rows=rows, columns=columns, decimals=(2,))
        axes.set(title=metric_label(metric), xlabel=capitalised(key_words(across)), ylabel=capitalised(key_words(down)))
        colour_bar(canvas, [axes], "")
