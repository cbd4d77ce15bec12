"""The metrics that a file names, and those that a run has by default."""

from clsweep.errors import SettingError
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.values import absolute, as_list
from clsweep.history import METRICS
from clsweep.metrics import OwnMetric
from clsweep.plugins.code import Code, is_file
from clsweep.runs.run import Run


def read_metrics(block: YamlMapping, key: str, default: list[str]) -> list[str]:
    if block.get(key) is None:
        return default
    written = map(str, as_list(block[key]))
    names = [name.strip() for each in written for name in ([each] if is_file(each) else each.split(","))]
    if not names:
        raise block.places[key].error("name at least one metric.")
    return list(dict.fromkeys(_metric(name, block.places[key]) for name in names))


def _metric(name: str, place: FilePosition) -> str:
    if name.lower() in METRICS:
        return name.lower()
    if is_file(name):
        path, _, class_name = name.rpartition(":")
        name = f"{absolute(path, place)}:{class_name}"
    try:
        own = OwnMetric.of(Code.find("metric", name, METRICS))
    except SettingError as error:
        raise place.error(error.cause) from None
    if own in METRICS:
        raise place.error(f"{own} is a built-in metric's name. Give your class another.")
    return own


def default_metrics(*runs: Run) -> list[str]:
    """Those that all these runs have."""
    return ["a_avg" if any(run.scenario.task_aware for run in runs) else "a_auc", "a_last"]


def protocol_of(run: Run) -> str:
    """A key of `DEFINITIONS`."""
    if run.scenario.tasks_are_domains:
        return "domain_incremental"
    return "task_aware" if run.scenario.task_aware else "online"
