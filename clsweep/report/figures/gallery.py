"""Which figures a report has, and drawing some of them for a page."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

from clsweep.report.figures.accuracy import curve_charts, matrix_charts
from clsweep.report.figures.chart import DPI, Chart
from clsweep.report.figures.mvp import mvp_charts
from clsweep.report.figures.scalars import scalar_charts
from clsweep.report.figures.search import search_charts
from clsweep.report.figures.sensitivity import pair_charts, sensitivity_charts
from clsweep.report.figures.streams import stream_charts
from clsweep.report.model import Report
from clsweep.store.files import DamagedFile
from clsweep.store.results import history_path, model_path

T = TypeVar("T")

_CSS_PIXELS_AN_INCH = 100


@dataclass(frozen=True)
class RenderedChart:
    name: str
    chart: Chart
    png: bytes

    @property
    def css_width(self) -> int:
        return int.from_bytes(self.png[16:20]) * _CSS_PIXELS_AN_INCH // DPI  # a PNG's header gives its width here


@dataclass(frozen=True)
class Gallery:
    pictures: list[RenderedChart]
    left_out: int

    @classmethod
    def draw(cls, report: Report, most: int) -> Self:
        """Of too many figures, each kind gets its first before any gets its second."""
        return despite_damage(report, partial(cls._draw, most=most))

    @classmethod
    def _draw(cls, report: Report, most: int) -> Self:
        every, kinds, turns = charts(report), Counter[str](), {}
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


def charts(report: Report) -> dict[str, Chart]:
    """Every figure that applies, by a name fit for a file."""
    makers = (curve_charts, sensitivity_charts, pair_charts, matrix_charts, scalar_charts)
    of_tables = [chart for table in report.tables for maker in makers for chart in maker(report, table)]
    named: dict[str, Chart] = {}
    for chart in (*search_charts(report), *of_tables, *stream_charts(report), *mvp_charts(report)):
        name = stem = "-".join([chart.kind, *re.findall(r"\w+", chart.detail[:60].lower())])
        for number in range(2, len(named) + 2):
            if name in named:
                name = f"{stem}-{number}"
        named[name] = chart
    return named
