"""Whether runs will have a value for a metric, told before they train. `History.metrics` is what this foresees."""

import functools
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings, ImageNetR, OwnDomains, OwnFolder, OwnList
from clsweep.errors import SettingError
from clsweep.experiment.resolver import Contradiction
from clsweep.experiment.space import RangeSettings, Search, walk
from clsweep.experiment.tables import Table
from clsweep.history import METRICS
from clsweep.planning.streams import Streams
from clsweep.runs import Run, outline_of
from clsweep.scenarios.settings import DomainIncremental, FileStream, floor_share
from clsweep.store.stamps import local_path
from clsweep.store.walk import walk as entries_of

_PARTS = "train.eval_parts"
#: The keys that decide what is measured.
_DECIDING = (
    *("train.eval_every", "train.batch_size", "train.linear_probe", "train.measure_cost"),
    *("scenario.name", "scenario.tasks", "dataset.name", "dataset.source", "dataset.classes"),
    *("dataset.train_per_class", "scenario.first_task", "scenario.increment", "scenario.hold_out"),
)
_FORGETTING = ("forgetting", "max_forgetting")
_MOST_COMBINATIONS = 256
#: How far a data set may lie above its usual size.
_LEEWAY = 1.05
#: Full steps after the first that a cost needs: one is counted before any is timed.
_STEPS = {"step_gflop": 1, "step_ms": 2}


class _Length(NamedTuple):
    """Of an online stream."""

    samples: int
    #: Empty if the data is prepared, and the figure exact.
    hedge: str = ""

    def is_below(self, needed: int) -> bool:
        return self.samples * (_LEEWAY if self.hedge == "about " else 1) < needed


class Measures:
    """A size that is not known yet counts as enough, so ask again once the data is prepared."""

    def __init__(self, manifest_of: Callable[[DatasetSettings], Manifest | None], streams: Streams) -> None:
        self._manifest_of, self._streams = manifest_of, streams
        self._length = functools.cache(self._length_of)

    def obstacle(self, metric: str, run: Run, validation: float = 0.0) -> str | None:
        """Why the run will have no value, and what to do about it. None if nothing shows that beforehand."""
        if (manifest := self._manifest_of(run.dataset)) is not None:
            with suppress(SettingError):  # binding the run reports it
                run = run.fitted(manifest)
        run = run.with_seed(run.seed, validation)
        if cause := _obstacle_in_settings(metric, run) or _obstacle_in_domains(metric, run, manifest):
            return cause
        if validation and manifest and run.tasks == run.scenario.tasks and _most_in_a_class(run, manifest) < 2:
            return "no class has a second training image to hold out for validation. Use more images."
        train, needed = run.train, _samples_needed(metric, run)
        length = (self._listed_length(run) or self._length(run.dataset, validation, needed)) if needed else None
        if length is None or not length.is_below(needed):
            return None
        stream = f"the stream has {length.hedge}{length.samples:,} samples"
        stream += " once the validation split is held out" if validation and length.hedge != "at most " else ""
        if metric == "a_auc":
            cause = f"{stream}, fewer than train.eval_every, {train.eval_every:,}"
            return f"{cause}. Lower that to {max(1, length.samples // 10):,} or so, or choose a_avg or a_last."
        return f"{stream}, too few for full steps of {train.batch_size:,} after the first. Lower train.batch_size."

    def check_parts(self, run: Run, validation: float = 0.0, parts: int | None = None) -> None:
        """A part with fewer images than classes would score only the classes that it happens to have."""
        manifest, key = self._manifest_of(run.dataset), "search.eval_parts" if parts else _PARTS
        if manifest is None or run.scenario.task_aware:
            return
        train = manifest.kept_counts(run.dataset, "train")
        held = sum(train) - _streamed(train, validation)
        images = held if validation else sum(manifest.kept_counts(run.dataset, "test"))
        if (parts := parts or run.train.eval_parts) > (most := max(1, images // len(train))):
            scored = f"the {'validation' if validation else 'test'} set has {images:,} images of {len(train):,} classes"
            raise SettingError(key, f"{scored}, too few for {parts:,} parts. Use at most {most:,}.")

    def objective_obstacle(self, search: Search, params: dict[str, Any]) -> str | None:
        """The first obstacle that a configuration meets in any of the scenarios."""
        for run, metric in product(search.runs(params), search.objectives):
            if cause := self.obstacle(metric, run, search.settings.validation):
                return f"{metric} cannot be measured: {cause}"
        return None

    def check_search(self, search: Search) -> Iterator[str]:
        """Refuse a search in which no trial could be scored. Gives a note if only some could not."""
        of_defaults, found = self.objective_obstacle(search, {}), []
        self._check_parts_of(search)
        for params in _extremes(search):
            with suppress(Contradiction):  # no trial will have this combination
                found.append(self.objective_obstacle(search, params))
        if all(found) and (cause := found[0] if found else of_defaults):
            raise search.objective_place.error(f"the objective {cause}")
        if of_defaults:
            yield f"the winner will have no defaults to be compared with, for in trial 0 {of_defaults}"
        elif cause := next(filter(None, found), None):
            yield f"a part of the space is not searched, for there {cause}"

    def notes_on(self, table: Table) -> Iterator[str]:
        runs = [cell.run for row in table.cells for cell in row]
        # An upper bound beside other learners is expected to lack most metrics.
        noted = [run for run in runs if not run.learner.only_metrics] or runs
        for metric in table.metrics:
            if causes := [cause for run in noted if (cause := self.obstacle(metric, run))]:
                where = f" in {len(causes):,} of its {len(runs):,} cells" if len(causes) < len(runs) else ""
                yield f"table '{table.name}' will have no {metric}{where}: {causes[0]}"

    def _check_parts_of(self, search: Search) -> None:
        given, tried = search.settings.eval_parts, int(max(_ends(search, {_PARTS}).get(_PARTS, [0])))
        for run in search.runs({}):
            parts = given if search.is_async and isinstance(given, int) and run.train.eval_parts == 1 else None
            with search.resolver.located():
                self.check_parts(run, search.settings.validation, parts)
                for validation in (search.settings.validation, 0.0) if tried else ():
                    self.check_parts(replace(run, train=replace(run.train, eval_parts=tried)), validation)

    def _listed_length(self, run: Run) -> _Length | None:
        if not isinstance(run.scenario, FileStream):
            return None
        manifest, tasks = self._manifest_of(run.dataset), self._streams.composition(run.dataset, run.scenario)
        if manifest is None or tasks is None:
            return _Length(sum(map(len, run.scenario.listed.tasks)), "at most ")
        listed, kept = map(sum, zip(*tasks, strict=True)), manifest.kept_counts(run.dataset, "train")
        # A class gives its validation split from the images that the file leaves out, if there are any.
        pairs = zip(listed, kept, strict=True)
        return _Length(sum(n if n < all_ else n * _streamed([all_], run.validation) // all_ for n, all_ in pairs if n))

    def _length_of(self, dataset: DatasetSettings, validation: float, needed: int) -> _Length | None:
        if manifest := self._manifest_of(dataset):
            return _Length(_streamed(manifest.kept_counts(dataset, "train"), validation))
        limit = dataset.train_per_class
        is_uneven = isinstance(dataset, ImageNetR) and dataset.classes  # its first classes are not average ones
        if (usual := dataset.usual_subset()) and dataset.source is None and not is_uneven:
            classes, images, _ = usual
            return _Length(_streamed([images] * classes, validation), "about ")
        if dataset.usual_domains or isinstance(dataset, OwnDomains | OwnList):
            return None  # the limit holds in each domain, and those are not counted yet
        bounds = [_streamed([limit], validation) * dataset.classes] if limit and dataset.classes else []
        if isinstance(dataset, OwnFolder) and (top := local_path(dataset.source)) and top.is_dir():
            files = (entry for entry in entries_of(top) if entry.kind == "file" and len(entry.parts) > 1)
            bounds += filter(None, [sum(1 for _ in islice(files, needed))])
        return _Length(min(bounds), "at most ") if bounds else None


def _obstacle_in_settings(metric: str, run: Run) -> str | None:
    scenario, train, only = run.scenario, run.train, run.learner.only_metrics
    if only and metric in METRICS and metric not in only:
        return f"it would mean nothing for {run.learner.name} as it is set. Choose {only[0]}."
    if scenario.task_aware and (metric == "a_auc" or metric in _STEPS):
        return f"only online scenarios measure it, and {scenario.name} is task-aware. Choose a_avg or a_last."
    if metric in ("plasticity", "max_forgetting") and not scenario.task_aware:
        return f"only task-aware scenarios measure it, and {scenario.name} is online. Choose another metric."
    if metric == "a_domains" and not isinstance(scenario, DomainIncremental):
        return f"only the scenario domain measures it, and this is {scenario.name}. Choose a_last."
    if metric in _FORGETTING and run.tasks == 1:
        advice = "Use more tasks" if "tasks" in scenario.inert() else "Raise scenario.tasks"
        return f"with one task there is nothing to forget. {advice}, or choose another metric."
    if metric in ("probe_avg", "probe_last") and not train.linear_probe:
        return "no probe is fitted. Set train.linear_probe to true."
    if metric in _STEPS and not train.measure_cost:
        return "steps are not measured. Set train.measure_cost to true."
    return None


def _obstacle_in_domains(metric: str, run: Run, manifest: Manifest | None) -> str | None:
    scenario = run.scenario
    if not isinstance(scenario, DomainIncremental) or manifest is None or metric not in (*_FORGETTING, "plasticity"):
        return None
    if run.tasks < scenario.tasks:
        return "a whole domain is held out, and no other is scored. Choose a_last or a_avg."
    data = outline_of(run.dataset, manifest)
    trained = scenario.order if isinstance(scenario.order, tuple) else data.domains or ()
    earlier = trained[:-1] if metric in _FORGETTING and scenario.order != "seed" else trained
    if not run.validation and not set(earlier) & set(data.tested):
        return "the training domains that it is about have no test images. Choose a_last or a_avg."
    return None


def _most_in_a_class(run: Run, manifest: Manifest) -> int:
    if isinstance(run.scenario, DomainIncremental):
        return max(map(max, manifest.kept_domain_counts(run.dataset, "train")))
    return max(manifest.kept_counts(run.dataset, "train"))


def _samples_needed(metric: str, run: Run) -> int:
    if metric not in _STEPS:
        return run.train.eval_every if metric == "a_auc" else 0
    first_step = run.train.batch_size if run.scenario.tasks == 1 else 1  # a first task may be that short
    return first_step + _STEPS[metric] * run.train.batch_size


def _streamed(counts: list[int], validation: float) -> int:
    """What `hold_out` leaves of an online stream."""
    return sum(n - min(n - 1, max(1, floor_share(n, validation))) if validation and n else n for n in counts)


def _extremes(search: Search) -> Iterator[dict[str, Any]]:
    """Combinations of the choices, and of the ranges' ends, of the searched keys that decide what is measured."""
    values = _ends(search, _DECIDING)
    return (dict(zip(values, each, strict=True)) for each in islice(product(*values.values()), _MOST_COMBINATIONS))


def _ends(search: Search, keys: Container[str]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for dimension in walk(search.space):
        for value in (option.value for option in dimension.options if dimension.key in keys):
            ends = (value.low, value.high) if isinstance(value, RangeSettings) else (value,)
            values.setdefault(dimension.key, []).extend(ends)
    return values
