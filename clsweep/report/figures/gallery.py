"""Which figures a report has, and drawing some of them for a page."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

from clsweep.errors import InputError, suggest
from clsweep.report.figures.accuracy import curve_charts, matrix_charts
from clsweep.report.figures.cells import TableView
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.classes import class_charts, confusion_charts, head_and_tail_charts
from clsweep.report.figures.mvp import mvp_charts
from clsweep.report.figures.search import search_charts
from clsweep.report.figures.sensitivity import pair_charts, sensitivity_charts
from clsweep.report.figures.streams import stream_charts
from clsweep.report.figures.training import loss_charts, scalar_charts
from clsweep.report.model import Report
from clsweep.report.scores import ScoredTable
from clsweep.report.typeset import plain
from clsweep.report.words import heading_words
from clsweep.store.files import DamagedFile
from clsweep.store.results import history_path, model_path

T = TypeVar("T")

#: The most telling first, since a page may have room for few.
_OF_A_TABLE = (
    *(curve_charts, sensitivity_charts, pair_charts, head_and_tail_charts, matrix_charts),
    *(loss_charts, scalar_charts, class_charts, confusion_charts),
)


@dataclass(frozen=True)
class RenderedChart:
    name: str
    chart: Chart
    png: bytes


@dataclass(frozen=True)
class Gallery:
    pictures: list[RenderedChart]
    left_out: int

    @classmethod
    def draw(cls, report: Report, most: int, rows: Sequence[str] = ()) -> Self:
        """Of too many figures, each kind gets its first before any gets its second."""
        return despite_damage(report, partial(cls._draw, most=most, rows=rows))

    @classmethod
    def _draw(cls, report: Report, most: int, rows: Sequence[str]) -> Self:
        every, kinds, turns = charts(report, rows), Counter[str](), {}
        for name, chart in every.items():
            kinds[chart.kind] += 1
            turns[name] = kinds[chart.kind]
        chosen = set(sorted(every, key=turns.__getitem__)[:most])
        pictures = [
            RenderedChart(name, chart, chart.render("png")[0]) for name, chart in every.items() if name in chosen
        ]
        return cls(pictures, len(every) - len(pictures))


def despite_damage(report: Report, draw: Callable[[Report], T]) -> T:
    """A run whose history or model is damaged is left out of the figures, which show it as pending."""
    while True:
        try:
            return draw(report)
        except DamagedFile as error:
            store, results = report.store.store, report.results
            owners = {path_of(each): key for key, each in results.items() for path_of in (history_path, model_path)}
            if (path := next((each for each in owners if store.where(each) == error.place), None)) is None:
                raise
            store.warn_damaged(path, "is damaged" if store.exists(path) else "is missing")
            # All histories are checked now, or each damaged one would cost another drawing.
            sound = {result["id"] for result, _ in report.store.with_histories(results.values())}
            report = report.without({owners[path], *(results.keys() - sound)})


def charts(report: Report, rows: Sequence[str] = ()) -> dict[str, Chart]:
    """Every figure that applies, by a name fit for a file. With `rows`, the tables' figures show only those."""
    views, formulas = _views(report, rows), frozenset[str]().union(*(table.formulas for table in report.tables))
    of_tables = [chart for view in views for maker in _OF_A_TABLE for chart in maker(view)]
    of_searches = [(state, list(search_charts(state, formulas))) for state in report.search_states]
    own = [chart for state, found in of_searches if not state.search.labels for chart in found]
    of_tuning = [chart for state, found in of_searches if state.search.labels for chart in found]
    named, stems = dict[str, Chart](), Counter[str]()
    for chart in (*own, *of_tables, *of_tuning, *stream_charts(report), *mvp_charts(views)):
        name = stem = "-".join([chart.kind, *_file_words(chart.detail[:60])])
        while name in named:
            stems[stem] += 1
            name = f"{stem}-{stems[stem] + 1}"
        named[name] = chart
    return named


def _file_words(text: str) -> list[str]:
    """arXiv takes only ASCII in a file's name, so accents go and Greek letters are spelled out."""

    def spelled(letter: str) -> str:
        name = unicodedata.name(letter, "").lower().replace("lamda", "lambda")
        return f" {name.split()[-1]} " if name.startswith("greek small letter") else letter

    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).lower())
    return re.findall(r"\w+", "".join(map(spelled, unicodedata.normalize("NFC", bare))))


def _views(report: Report, rows: Sequence[str]) -> list[TableView]:
    if not rows:
        return [TableView(report, table) for table in report.tables]
    spellings = [_spellings(table) for table in report.tables]

    def is_known(name: str) -> bool:
        return any(_loosely(name) in own for own in spellings)

    names = [name.strip() for each in rows for name in ([each] if is_known(each) else each.split(","))]
    for name in (name for name in names if not is_known(name)):
        labels = [row.label for table in report.tables for row in table.rows]
        raise InputError(f"--figure-rows: no table has a row '{name}'. {suggest(name, labels)}")
    views = []
    for table, own in zip(report.tables, spellings, strict=True):
        exact = {row.label: number for number, row in enumerate(table.rows)}
        numbers = [exact.get(name, own[_loosely(name)]) for name in names if _loosely(name) in own]
        if numbers:
            views.append(TableView(report, table, list(dict.fromkeys(numbers))))
    return views


def _spellings(table: ScoredTable) -> dict[str, int]:
    """Each row's number, by its name as the file has it and as a table prints it."""
    return {
        _loosely(name): number
        for number, row in enumerate(table.rows)
        for name in (plain(heading_words(row), table.formulas), row.label)
    }


def _loosely(name: str) -> str:
    return "".join(name.casefold().split())
