"""What a report's numbers rest on: the data, the weights and the metrics' definitions."""

from dataclasses import dataclass

from clsweep.experiment.metric_keys import protocol_of
from clsweep.history import DEFINITIONS
from clsweep.report.model import Report
from clsweep.runs.run import Run
from clsweep.store.files import redact


@dataclass(frozen=True)
class Input:
    """A data set, or a backbone's weights."""

    name: str
    source: str | None
    #: None until it is in the store.
    fingerprint: str | None


def datasets(report: Report) -> list[Input]:
    return _inputs([(run.dataset.name, run.dataset.source, run.data_fingerprint) for run in _runs(report)])


def backbones(report: Report) -> list[Input]:
    runs = (run for run in _runs(report) if run.learner.uses_vit)
    return _inputs([(run.backbone.name, run.backbone.weights, run.weights_fingerprint) for run in runs])


def definitions(report: Report) -> dict[str, dict[str, str]]:
    """By protocol, for those that the report's runs follow, and then by metric."""
    protocols = dict.fromkeys(protocol_of(run) for run in _runs(report))
    own = {str(metric): metric.definition for metric in report.experiment.own_metrics}
    return {protocol: DEFINITIONS[protocol] | own for protocol in protocols}


def _runs(report: Report) -> list[Run]:
    """A search that has not begun has no runs of its own."""
    return report.runs or [report.plan.bind(template, 0) for template in report.plan.templates()]


def _inputs(found: list[tuple[str, str | None, str | None]]) -> list[Input]:
    return [Input(redact(name), source and redact(source), mark) for name, source, mark in dict.fromkeys(found)]
