"""A report as one HTML page that needs nothing else."""

import base64
from dataclasses import dataclass

import jinja2

from clsweep import __version__
from clsweep.history import METRICS
from clsweep.report import provenance
from clsweep.report.compute import Compute
from clsweep.report.figures import search
from clsweep.report.figures.cells import subject_of
from clsweep.report.figures.gallery import Gallery, RenderedChart
from clsweep.report.formats.html_table import html_table, html_text
from clsweep.report.formats.page_tables import SCREENS, layouts
from clsweep.report.grid import TextTable
from clsweep.report.model import Report
from clsweep.report.phrases import joined
from clsweep.report.search_text import trials_grid
from clsweep.report.text import (
    appendix_grids,
    conclusions,
    failure_lines,
    progress,
    table_grids,
    warnings,
)
from clsweep.report.typeset import formulas_of, plain, symbol
from clsweep.store.files import Record


@dataclass(frozen=True)
class PageSection:
    title: str
    grids: list[TextTable]
    pictures: list[RenderedChart]
    paragraph: str = ""


def as_html(report: Report, gallery: Gallery) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("clsweep.report.formats", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "typeset": html_text,
        "plain": plain,
        "symbol": symbol,
        "layouts": layouts,
        "table": html_table,
    }
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(
        experiment=report.experiment,
        progress=progress(report),
        is_complete=report.is_complete,
        conclusions=conclusions(report),
        warnings=warnings(report),
        failures=failure_lines(report),
        sections=_sections(report, gallery.pictures),
        left_out=gallery.left_out,
        settings=_shared_settings(report),
        inputs={"Data": provenance.datasets(report), "Weights": provenance.backbones(report)},
        definitions=_definitions_shown(report),
        version=__version__,
        screens=SCREENS,
        formulas=formulas_of(METRICS).union(*(table.formulas for table in report.tables)),
    )


def _sections(report: Report, pictures: list[RenderedChart]) -> list[PageSection]:
    def of(subject: str) -> list[RenderedChart]:
        return [picture for picture in pictures if picture.chart.subject == subject]

    sections = [PageSection(table.title, table_grids(report, table), of(subject_of(table))) for table in report.tables]
    for state in report.search_states:
        grids = [trials_grid(report.searches[state.search], most=None)] if state.trials and state.search.space else []
        sections.append(PageSection(joined("Search", search.cell_of(state)), grids, of(search.subject_of(state))))
    sections.append(PageSection("A closer look", [], of("")))
    sections.append(PageSection("Hyperparameters and compute", appendix_grids(report), [], Compute(report).statement()))
    return [section for section in sections if section.grids or section.pictures]


def _definitions_shown(report: Report) -> dict[str, dict[str, str]]:
    """By protocol, those of the metrics that the page shows."""
    shown = {metric for table in report.tables for metric in table.metrics}
    shown.update(objective for search in report.searches for objective in search.objectives)
    return {
        protocol.replace("_", "-"): {metric: text for metric, text in own.items() if metric in shown}
        for protocol, own in provenance.definitions(report).items()
    }


def _shared_settings(report: Report) -> dict[str, Record]:
    """By section, the settings that all runs have in common."""
    every = [run.settings() for run in {run.configuration: run for run in report.runs}.values()]
    sections: dict[str, Record] = {}
    for dotted, value in every[0].items() if every else ():
        if value is not None and all(settings.get(dotted) == value for settings in every):
            section, _, key = dotted.partition(".")
            sections.setdefault(section, {})[key] = str(value).lower() if isinstance(value, bool) else value
    return sections
