"""A report as one HTML page that needs nothing else."""

import base64
from dataclasses import dataclass

import jinja2

from clsweep import __version__
from clsweep.report import provenance
from clsweep.report.figures.gallery import Gallery, RenderedChart
from clsweep.report.model import Report
from clsweep.report.scores import ScoredTable
from clsweep.report.text import TextTable, conclusions, failure_lines, progress, search_grids, table_grids, warnings
from clsweep.store.files import Record


@dataclass(frozen=True)
class PageSection:
    title: str
    grids: list[TextTable]
    pictures: list[RenderedChart]


def as_html(report: Report, gallery: Gallery) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("clsweep.report.formats", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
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
    )


def _sections(report: Report, pictures: list[RenderedChart]) -> list[PageSection]:
    def of(subject: object) -> list[RenderedChart]:
        return [picture for picture in pictures if _is_same(picture.chart.subject, subject)]

    sections = [PageSection(table.title, table_grids(report, table), of(table)) for table in report.tables]
    if report.search_state is not None:
        sections.append(PageSection("Search", search_grids(report), of(report.search_state)))
    sections.append(PageSection("A closer look", [], of(None)))
    return [section for section in sections if section.grids or section.pictures]


def _is_same(subject: object, other: object) -> bool:
    """Figures that leave a damaged run out have their own copy of a table."""
    if isinstance(subject, ScoredTable) and isinstance(other, ScoredTable):
        return subject.name == other.name
    return subject is other


def _definitions_shown(report: Report) -> dict[str, dict[str, str]]:
    """By protocol, those of the metrics that the page shows."""
    shown = {metric for table in report.tables for metric in table.metrics}
    shown.update(report.search_state.search.objectives if report.search_state else ())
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
