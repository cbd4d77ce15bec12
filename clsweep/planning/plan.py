"""An experiment against a store: its runs get their fingerprints and their precision, and so their ids."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from clsweep.data.copies import copies_within
from clsweep.errors import SettingError
from clsweep.experiment.file import ExperimentSpec
from clsweep.experiment.space import Winners
from clsweep.experiment.tables import Table
from clsweep.planning.metric_checks import MetricChecks
from clsweep.planning.precision import AutoPrecision
from clsweep.planning.prepared import PreparedInputs
from clsweep.planning.streams import Streams
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.migrations.identities import FirstRelease
from clsweep.store.results import Results
from clsweep.train_settings import Precision

if TYPE_CHECKING:
    from clsweep.estimate.cost import RunCost

#: What a search's `eval_parts: auto` can come to.
_MOST_PARTS = 8


class Plan:
    """Reads the store as it is first asked. Call `refresh` once data or weights have entered it."""

    def __init__(self, experiment: ExperimentSpec, store: Store) -> None:
        self.experiment, self.store = experiment, store
        #: Where its runs' outcomes are read and written. During `--fresh` that is beside the results that they replace.
        self.results = Results(store)
        self.prepared = PreparedInputs(store, experiment)
        self.refresh()

    def refresh(self) -> None:
        self.prepared.refresh()
        self.manifest, self.weights = self.prepared.manifest, self.prepared.weights
        self.copies = functools.cache(lambda dataset: copies_within(self.store, self.manifest(dataset), dataset))
        self._auto = AutoPrecision(self.store, self.experiment.title)
        self.streams = Streams(self.store, self.manifest)
        self.measures = MetricChecks(self.manifest, self.streams)
        self.first_release = FirstRelease(self.store, self.experiment)
        #: Where `work.estimate` keeps what it has worked out.
        self.estimates: dict[tuple[str, float], RunCost | None] = {}
        self._bound: dict[Run, Run] = {}
        self._checked: set[bool] = set()
        for name in ("precision", "table_runs"):
            vars(self).pop(name, None)

    @functools.cached_property
    def precision(self) -> Precision | None:
        """What `auto` comes to, once that is known."""
        return self._auto.of_experiment(self._first_runs)

    def settle_precision(self, precision: Precision) -> None:
        self._auto.settle(precision)
        self.refresh()

    def start_from(self, winners: Winners) -> None:
        """Plan the tables that start from these. Those that start from any other wait."""
        if self.experiment.followers:
            self.experiment = self.experiment.with_winners(winners)
            vars(self).pop("table_runs", None)

    def templates(self) -> list[Run]:
        """The experiment's different settings, before seeds."""
        return self.experiment.templates

    @functools.cached_property
    def table_runs(self) -> list[Run]:
        """Each different run of the tables that are not tuned, once."""
        return self.runs_of(self.experiment.tables)

    def runs_of(self, tables: Iterable[Table]) -> list[Run]:
        return unique(run for cell in _untuned_cells(tables) for run in self.seeded(*cell))

    @property
    def most_at_once(self) -> int:
        """The runs that could train at once in an empty store."""
        searches = self.experiment.searches
        counts = (
            max(s.settings.batch, s.settings.trials) * len(s.across) if s.is_async else s.settings.batch
            for s in searches
        )
        return len(self.runs_of(self.experiment.drafts)) + sum(counts)

    def seeded(self, template: Run, seeds: list[int] | None = None) -> list[Run]:
        """A table's cell, by default with the file's seeds."""
        if template.train.precision == "auto" and self.precision:
            at_precision = functools.partial(self._seeded_at, template, seeds)
            template = _at(template, self._auto.of_cell(at_precision, self.precision))
        return [self.bind(template, seed) for seed in seeds or self.experiment.seeds]

    def bind(self, template: Run, seed: int, validation: float = 0.0) -> Run:
        if template not in self._bound:
            manifest = self.manifest(template.dataset)
            weights = self.weights(template.backbone) if template.learner.uses_vit else None
            with self.experiment.resolver.located():
                fitted = template if manifest is None else template.fitted(manifest)
                fitted.check_prepared(manifest, weights)
            precision = self.precision if template.train.precision == "auto" else None
            bound = replace(
                _at(fitted, precision) if precision else fitted,
                data_fingerprint=None if manifest is None else manifest.fingerprint,
                weights_fingerprint=None if weights is None else weights.fingerprint,
            )
            self._bound[template] = self.first_release.as_stored(bound)
        copies = self.copies(template.dataset) if validation else None
        return self._bound[template].with_seed(seed, validation, copies is not None and copies.are_in_training)

    def _seeded_at(self, template: Run, seeds: list[int] | None, precision: Precision) -> list[Run]:
        return self.seeded(_at(template, precision), seeds)

    def _first_runs(self, precision: Precision) -> Iterator[Run]:
        """Those of `auto` that are known before any result: the tables', and the first of each search."""
        for template, seeds in _untuned_cells(self.experiment.drafts):
            yield from self._seeded_at(template, seeds, precision) if template.train.precision == "auto" else ()
        for search in self.experiment.searches:
            template, settings = search.runs({})[0], search.settings
            given = {template.train.eval_parts, settings.eval_parts}.difference(["auto"])
            for parts in {*range(1, _MOST_PARTS + 1), *map(int, given)} if template.train.precision == "auto" else ():
                run = replace(template, train=replace(template.train, precision=precision, eval_parts=parts))
                yield self.bind(run, self.experiment.seeds[0], settings.validation)

    def check(self, will_train: bool = True) -> None:
        """Everything that can be checked without reading a source or downloading anything.

        Args:
            will_train: False only to show results. A search that cannot be scored then opens all the same.
        """
        if will_train in self._checked:
            return
        for template in self.templates():
            run = self.bind(template, self.experiment.seeds[0])
            with self.experiment.resolver.located():
                if will_train:
                    self._check_hooks(template)
                    self.streams.check(run)
                    self.measures.check_parts(run)
                if run.data_fingerprint is None:
                    _check_exists("dataset.source", run.dataset.source)
                if run.weights_fingerprint is None and run.learner.uses_vit:
                    _check_exists("backbone.weights" if run.backbone.weights else "backbone.name", run.backbone.source)
        searches, notes = self.experiment.searches if will_train else [], self.experiment.notes
        found = [note for table in self.experiment.drafts for note in self.measures.notes_on(table)]
        found += dict.fromkeys(note for search in searches for note in self.measures.check_search(search))
        # A note that an earlier check made from estimated sizes gives way to this one's.
        subjects = set(map(subject_of, found))
        notes[:] = [*(note for note in notes if subject_of(note) not in subjects), *found]
        self._checked.add(will_train)

    def _check_hooks(self, template: Run) -> None:
        """Finished runs stay usable."""
        refusal = template.code.refusal
        if refusal and not all(self.results.is_done(run.key) for run in self.seeded(template)):
            raise refusal

    @property
    def is_ready(self) -> bool:
        """Whether every run has an id."""
        return all(self.bind(template, 0).id for template in self.templates())


def _untuned_cells(tables: Iterable[Table]) -> Iterator[tuple[Run, list[int]]]:
    """Each with its seeds."""
    return ((cell.run, table.seeds) for table in tables if not table.is_tuned for _, _, cell in table.runnable())


def _at(run: Run, precision: Precision) -> Run:
    return replace(run, train=replace(run.train, precision=precision))


def subject_of(note: str) -> str:
    return note.partition(": ")[0]


def unique(runs: Iterable[Run]) -> list[Run]:
    first: dict[str, Run] = {}
    for run in runs:
        first.setdefault(run.key, run)
    return list(first.values())


def _check_exists(key: str, source: str | None) -> None:
    if source is not None and Path(source).is_absolute() and not Path(source).exists():
        raise SettingError(key, f"{source} does not exist.")
