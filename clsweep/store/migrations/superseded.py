"""Which stored runs a later fix has superseded. No user's code is run to find out."""

from collections.abc import Set
from functools import cache, cached_property, partial

from clsweep.data import recut
from clsweep.data.settings import DATASETS
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.runs import Run
from clsweep.scenarios.settings import SCENARIOS
from clsweep.store.files import Record, Store
from clsweep.store.migrations.identities import stored_code_changes_itself
from clsweep.store.migrations.results import is_undated
from clsweep.store.sources import superseded_fingerprints


class Superseded:
    def __init__(self, store: Store, misread: Set[str] = frozenset()) -> None:
        """`misread` has fingerprints that a fix has replaced, of which the store learns only when it is prepared."""
        self._store, self._cuts, self._also_misread = store, recut.Superseded(store), misread
        self._changes_itself = cache(partial(stored_code_changes_itself, store))

    def because(self, record: Record) -> str | None:
        """`record` is a run's result or failure. None if today's clsweep would train the same run."""
        if cause := self.by_data(record):
            return cause
        settings = record["settings"]
        learner, scenario = settings["learner.name"], settings["scenario.name"]
        if learner not in BUILTIN:
            if is_undated(record) and self._changes_itself(record["learner"], learner):
                return "the parameters and attributes that a learner's hooks set are now trained and saved"
        elif _has_another_id(record):
            return f"this release of clsweep corrects the results of {learner} in {scenario}"
        return None

    def by_data(self, record: Record) -> str | None:
        if cause := self._cuts.because(record):
            return cause
        if {record["data_fingerprint"], record["weights_fingerprint"]} & (self._misread | self._also_misread):
            return "an earlier clsweep misread its data or weights"
        return None

    @cached_property
    def _misread(self) -> set[str]:
        return superseded_fingerprints(self._store)


def _has_another_id(record: Record) -> bool:
    """An id holds the revisions of the learner, the scenario and the engine."""
    settings = record["settings"]
    if settings["scenario.name"] not in SCENARIOS or settings["dataset.name"] not in DATASETS:
        return False
    try:
        return Run.from_record(record, LearnerCode(settings["learner.name"])).id != record["id"]
    except KeyError:  # a key from a newer clsweep
        return False
