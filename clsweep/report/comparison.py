"""A table as papers print it: a line for each row, and a group of metrics for each column."""

from collections.abc import Callable, Iterator

from clsweep.experiment.variants import label_of
from clsweep.history import METRICS
from clsweep.metrics import sign_of
from clsweep.report.footnotes import MARK, help_at_test, help_notes, replay_notes
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report
from clsweep.report.notes import unsearched_note
from clsweep.report.phrases import amount, joined, listed, named, range_of
from clsweep.report.score_text import DASH, mean_and_sd, measured, seed_advice, signed
from clsweep.report.scores import Score, ScoredTable
from clsweep.report.statistics import FEWEST_SEEDS, LEVEL
from clsweep.report.typeset import symbol
from clsweep.report.words import setting_words, value_words

#: What a cell may add to its score: the word for it, and its text.
_Detail = tuple[str, Callable[[Score], str]]
#: With more scores across a paper's page, Δ and its interval take a line each.
_MOST_INTERVALS_ACROSS = 5


def comparison_grid(report: Report, table: ScoredTable, for_paper: bool = False) -> TextTable:
    """A paper's keeps to a narrow page, and leaves what is only for its author to the comments."""
    everywhere = range(len(table.columns))
    figures = [(c, metric) for c in everywhere for metric in table.column_metrics[c]]
    is_crowded = for_paper and len(figures) > _MOST_INTERVALS_ACROSS
    details = [
        each for each in _details(table, is_crowded) if any(each[1](score) for score in _scores(table, everywhere))
    ]
    # A detail stands beside its score where there is room, and else on a line below.
    has_room = len(figures) * (1 + len(details)) <= 2 if for_paper else len(table.columns) == 1
    beside, below = (details, []) if has_room else ([], details)

    def texts(row: int, text_of: Callable[[Score], str]) -> list[str]:
        return [text_of(table.scores[row][c][metric]) if table.runs[row][c] else "" for c, metric in figures]

    columns: list[tuple[int, str, list[TextCell]]] = []
    for c, metric in figures:
        scores = [row[c].get(metric) for row in table.scores]
        arrow = f" {'↑' if sign_of(metric) > 0 else '↓'}" * for_paper
        columns.append((c, symbol(metric) + arrow, [_cell(table, r, c, metric) for r in range(len(scores))]))
        for word, text_of in beside:
            if any(own := [text_of(score) if score else "" for score in scores]):
                heading = f"Δ {symbol(metric)}" if word == "Δ" else f"{symbol(metric)} {word}"
                columns.append((c, heading, list(map(TextCell, own))))
    rows, added = [], set[int]()
    for r, name in enumerate(table.row_names):
        rows.append([TextCell(f"{name} {MARK}" if _is_helped(table, r) else name), *(own[r] for *_, own in columns)])
        for word, text_of in below:
            if any(own := texts(r, text_of)):
                added.add(len(rows))
                rows.append(list(map(TextCell, [word, *own])))
    title = paper_title(table) if for_paper else table.title
    advice = [seed_advice(report) or ""] if table.delta and len(table.rows) > 1 else []
    return TextTable(
        title,
        ["Method" if len(_names(table, "learner")) > 1 else "", *(heading for _, heading, _ in columns)],
        rows,
        _paper_caption(table) if for_paper else caption(report, table, everywhere),
        footnotes(table, everywhere, for_paper),
        groups=[["", *(level[c] for c, *_ in columns)] for level in _groups(table)],
        details=frozenset(added),
        formulas=table.formulas,
        label=table.label,
        comments=[*filter(None, advice), *by_column(table, everywhere, lambda c: [str(table.column_scales[c])])],
    )


def caption(report: Report, table: ScoredTable, columns: range) -> str:
    lacks_intervals = table.delta and any(s.difference and not s.difference.interval for s in _scores(table, columns))
    return " ".join(filter(None, [_statistics(table, columns), seed_advice(report) if lacks_intervals else None]))


def footnotes(table: ScoredTable, columns: range, for_paper: bool = False) -> list[str]:
    """A paper's appendix gives the size, so its table only tells of one that an override has changed."""

    def of_column(c: int) -> list[str]:
        scale, rows = table.column_scales[c], [(table.row_names[r], table.runs[r][c][0]) for r in table.rows_in(c)]
        size = [f"Trained with {scale.size}."] * scale.is_changed if for_paper else [str(scale)]
        tunings = [(name, row[c]) for name, row in zip(table.row_names, table.tunings or (), strict=False)]
        fixed = [f"{name}: {note}" for name, own in tunings if own and (note := unsearched_note(own.search_state))]
        unpaired = table.delta and not table.runs[table.reference][c]
        no_delta = [f"There is no Δ, since {named([table.row_names[table.reference]])} cannot run."] * unpaired
        return [*size, *no_delta, *replay_notes(rows), *fixed, *table.remarks(c)]

    helped = [
        (joined(table.row_names[r], "" if _is_helped(table, r) else table.column_names[c]), table.runs[r][c][0])
        for r, c in table.places()
        if c in columns
    ]
    return [
        *by_column(table, columns, of_column),
        *dash_notes(table, range(len(table.rows)), columns),
        *help_notes(helped),
    ]


def dash_notes(table: ScoredTable, rows: range, columns: range) -> list[str]:
    by_need: dict[str, dict[str, None]] = {}
    for r, need in ((r, table.obstacles[r][c]) for r in rows for c in columns):
        if need:
            by_need.setdefault(need, {})[table.row_names[r]] = None
    return [
        f"{DASH} Cannot run in this scenario: {named(names)} {'need' if len(names) > 1 else 'needs'} {need}."
        for need, names in by_need.items()
    ]


def _details(table: ScoredTable, is_crowded: bool) -> Iterator[_Detail]:
    if table.delta and is_crowded:
        yield "Δ", lambda score: signed(score.difference).partition(" ")[0]
        yield f"{LEVEL:.0%} interval", lambda score: signed(score.difference).partition(" ")[2]
    elif table.delta:
        yield "Δ", lambda score: signed(score.difference)
    if table.extremes:
        yield "range over seeds", lambda s: f"{s.summary.lowest:z.2f} to {s.summary.highest:z.2f}" if s.summary else ""
    yield "as published", lambda score: mean_and_sd(score.published.mean, score.published.sd) if score.published else ""


def _scores(table: ScoredTable, columns: range) -> Iterator[Score]:
    return (score for row in table.scores for c in columns for score in row[c].values())


def _cell(table: ScoredTable, row: int, column: int, metric: str) -> TextCell:
    if not (runs := table.runs[row][column]):
        return TextCell(DASH)
    score, is_marked = table.scores[row][column][metric], help_at_test(runs[0]) and not _is_helped(table, row)
    return TextCell(f"{measured(score)} {MARK}" if is_marked else measured(score), score.is_best, score.has_gaps)


def _is_helped(table: ScoredTable, row: int) -> bool:
    """In every column. If only in some, those cells bear the mark."""
    return {bool(help_at_test(runs[0])) for runs in table.runs[row] if runs} == {True}


def _groups(table: ScoredTable) -> list[list[str]]:
    """Columns that sweep two keys get a line of headings for each."""
    swept = [list(column.swept.items()) for column in table.columns]
    labels = [", ".join(label_of(*each) for each in own) for own in swept]
    if {len(own) for own in swept} == {2} and labels == [column.label for column in table.columns]:
        return [[setting_words(*own[level]) for own in swept] for level in (0, 1)]
    return [table.column_names] if any(table.column_names) else []


def by_column(table: ScoredTable, columns: range, notes_of: Callable[[int], list[str]]) -> list[str]:
    """Each note once. One that does not hold for all these columns names its own."""
    found: dict[str, list[int]] = {}
    filled = list(filter(table.rows_in, columns))
    for column in filled:
        for note in notes_of(column):
            found.setdefault(note, []).append(column)

    def names(own: list[int]) -> str:
        for level in _groups(table):
            headings = list(dict.fromkeys(level[c] for c in own))
            if own == [c for c in filled if level[c] in headings]:
                return listed(headings)
        return "; ".join(table.column_names[c] for c in own)

    return [note if own == filled else f"{names(own)}: {note}" for note, own in found.items()]


def _statistics(table: ScoredTable, columns: range) -> str:
    seeds = max(len(runs) for row in table.runs for runs in row)
    spread = f"Mean ± sd over n = {seeds} seeds." if seeds > 1 else "One seed (n = 1), so there is no spread."
    compared = [c for c in columns if any(score.difference for score in _scores(table, range(c, c + 1)))]
    if not (table.delta and (comparisons := range_of(len(table.rows_in(c)) - 1 for c in compared))):
        return spread
    meaning = f"{spread} Δ is the paired difference from {table.row_names[table.reference]}"
    if seeds < FEWEST_SEEDS:
        return f"{meaning}."
    corrected = f", Bonferroni-corrected for {amount(comparisons, 'comparison')}" if comparisons.most > 1 else ""
    is_cut = any(score.difference and score.difference.is_cut for score in _scores(table, columns))
    cut = " Intervals are cut to what a difference can be." if is_cut else ""
    return f"{meaning}, with a {LEVEL:.0%} interval{corrected}.{cut}"


def paper_title(table: ScoredTable) -> str:
    """A table's name is only a key of the file."""
    if table.title != table.name:
        return table.title
    known = [words for name in _names(table, "dataset") if (words := value_words("dataset.name", name)) != name]
    return f"Results on {listed(known)}" if len(known) == len(_names(table, "dataset")) else "Results"


def _paper_caption(table: ScoredTable) -> str:
    everywhere = range(len(table.columns))
    meanings = [
        f"{symbol(metric)}: {METRICS[metric]}{'' if metric.startswith('step_') else ' (%)'}."
        for metric in table.metrics
        if metric in METRICS
    ]
    bold = ["The best mean is in bold."] * any(score.is_best for score in _scores(table, everywhere))
    tuned = ["Hyperparameters were tuned on validation data, with other seeds."] * bool(table.tunings)
    return " ".join([*meanings, *tuned, _statistics(table, everywhere), *bold])


def _names(table: ScoredTable, section: str) -> list[str]:
    return list(dict.fromkeys(getattr(table.runs[r][c][0], section).name for r, c in table.places()))
