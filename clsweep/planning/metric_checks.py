"""Whether runs will have a value for a metric, told before they train. `History.metrics` is what this foresees."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.experiment.effects import with_value
from clsweep.experiment.resolver import Contradiction
from clsweep.experiment.space import Search, walk
from clsweep.experiment.tables import Table
from clsweep.history import METRICS
from clsweep.planning.streams import Streams
from clsweep.runs.run import Run
from clsweep.scenarios.base import held_out

_PARTS = "train.eval_parts"
#: The keys that decide what is measured, by how they begin.
_DECIDING = (
    *("scenario.", "train.eval_every", "train.batch_size", "train.linear_probe", "train.measure_cost"),
    *("dataset.name", "dataset.source", "dataset.classes", "dataset.train_per_class"),
)
_MOST_COMBINATIONS = 256
#: Full steps after the first that a cost needs: one is counted before any is timed.
_STEPS = {"step_gflop": 1, "step_ms": 2}


class MetricChecks:
    """A size that is not known yet counts as enough, so ask again once the data is prepared."""

    def __init__(self, manifest_of: Callable[[DatasetSettings], Manifest | None], streams: Streams) -> None:
        self._manifest_of, self._streams = manifest_of, streams

    def why_missing(self, metric: str, run: Run, validation: float = 0.0) -> str | None:
        """Why the run will have no value, and what to do about it. None if nothing shows that beforehand."""
        try:
            manifest = self._manifest_of(run.dataset)
            return self._obstacle(metric, (run.fitted(manifest) if manifest else run).with_seed(run.seed, validation))
        except SettingError:  # binding the run reports it
            return None

    def _obstacle(self, metric: str, run: Run) -> str | None:
        data, train, only = self._streams.data(run.dataset), run.train, run.learner.only_metrics
        if only and metric in METRICS and metric not in only:
            return f"it would mean nothing for {run.learner.name} as it is set. Choose {only[0]}."
        if cause := run.scenario.why_no_metric(metric, data, run.validation):
            return cause
        if metric in ("probe_avg", "probe_last") and not train.linear_probe:
            return "no probe is fitted. Set train.linear_probe to true."
        if metric in _STEPS and not train.measure_cost:
            return "steps are not measured. Set train.measure_cost to true."
        if run.validation and data.is_prepared and run.tasks == run.scenario.tasks:
            groups = data.domain_train_counts.values() if run.scenario.tasks_are_domains else [data.train_counts]
            if max(map(max, groups)) < 2:
                return "no class has a second training image to hold out for validation. Use more images."
        length = self._streams.length(run, needed) if (needed := _samples_needed(metric, run)) else None
        if length is None or length.at_most >= needed:
            return None
        hedge = "" if length.is_exact else "at most " if length.expected == length.at_most else "about "
        stream = f"the stream has {hedge}{length.expected:,} samples"
        stream += " once the validation split is held out" if run.validation and hedge != "at most " else ""
        if metric == "a_auc":
            cause = f"{stream}, fewer than train.eval_every, {train.eval_every:,}"
            return f"{cause}. Lower that to {max(1, length.expected // 10):,} or so, or choose a_avg or a_last."
        return f"{stream}, too few for full steps of {train.batch_size:,} after the first. Lower train.batch_size."

    def check_parts(self, run: Run, validation: float = 0.0, parts: int | None = None) -> None:
        """A part with fewer images than classes would score only the classes that it happens to have."""
        data, key = self._streams.data(run.dataset), "search.eval_parts" if parts else _PARTS
        if not data.is_prepared or run.scenario.task_aware:
            return
        train = data.train_counts
        images = sum(held_out(count, validation) for count in train) if validation else sum(data.test_counts)
        if (parts := parts or run.train.eval_parts) > (most := max(1, images // len(train))):
            scored = f"the {'validation' if validation else 'test'} set has {images:,} images of {len(train):,} classes"
            raise SettingError(key, f"{scored}, too few for {parts:,} parts. Use at most {most:,}.")

    def objective_obstacle(self, search: Search, params: dict[str, Any]) -> str | None:
        """The first obstacle that a configuration meets in any of the scenarios."""
        for run, metric in product(search.runs(params), search.objectives):
            if cause := self.why_missing(metric, run, search.settings.validation):
                return f"{metric} cannot be measured: {cause}"
        return None

    def check_search(self, search: Search) -> Iterator[str]:
        """Refuse a search in which no trial could be scored. Gives a note if only some could not."""
        of_defaults, found = self.objective_obstacle(search, {}), []
        self._check_parts_of(search)
        ends = _ends(search, _DECIDING)
        for values in islice(product(*ends.values()), _MOST_COMBINATIONS):
            with suppress(Contradiction):  # no trial will have this combination
                found.append(self.objective_obstacle(search, dict(zip(ends, values, strict=True))))
        if all(found) and (cause := found[0] if found else of_defaults):
            raise search.objective_place.error(f"the objective {cause}")
        if of_defaults:
            yield f"the winner will have no defaults to be compared with, for in trial 0 {of_defaults}"
        elif cause := next(filter(None, found), None):
            yield f"a part of the space is not searched, for there {cause}"

    def notes_on(self, table: Table) -> Iterator[str]:
        cells = [each for row in table.cells for each in zip(row, table.column_metrics, strict=True)]
        for metric in table.metrics:
            runs = [cell.run for cell, shown in cells if metric in shown and not cell.obstacle]
            # An upper bound beside other learners is expected to lack most metrics.
            noted = [run for run in runs if not run.learner.only_metrics] or runs
            if causes := [cause for run in noted if (cause := self.why_missing(metric, run))]:
                where = f" in {len(causes):,} of its {len(runs):,} cells" if len(causes) < len(runs) else ""
                yield f"table '{table.name}' will have no {metric}{where}: {causes[0]}"

    def _check_parts_of(self, search: Search) -> None:
        given, tried = search.settings.eval_parts, int(max(_ends(search, (_PARTS,)).get(_PARTS, [0])))
        for run in search.runs({}):
            parts = given if isinstance(given, int) and run.train.eval_parts == 1 else None
            with search.resolver.located():
                self.check_parts(run, search.settings.validation, parts)
                for validation in (search.settings.validation, 0.0) if tried else ():
                    self.check_parts(with_value(run, _PARTS, tried), validation)


def _samples_needed(metric: str, run: Run) -> int:
    if metric not in _STEPS:
        return run.train.eval_every if metric == "a_auc" else 0
    first_step = run.train.batch_size if run.scenario.tasks == 1 else 1  # a first task may be that short
    return first_step + _STEPS[metric] * run.train.batch_size


def _ends(search: Search, keys: tuple[str, ...]) -> dict[str, list[Any]]:
    """The choices, and the ranges' ends, of the searched keys that begin so."""
    values: dict[str, list[Any]] = {}
    for dimension in walk(search.space):
        if dimension.key.startswith(keys):
            values.setdefault(dimension.key, []).extend(end for option in dimension.options for end in option.ends)
    return values
