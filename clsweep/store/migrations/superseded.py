"""Which stored runs a later fix has superseded. No user's code is run to find out."""

from collections.abc import Set
from functools import cache, cached_property, partial

from clsweep.data.copies import Copies
from clsweep.data.manifest import Manifest
from clsweep.data.recut import Cut
from clsweep.data.settings import DATASETS, DatasetSettings
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.runs.run import Run
from clsweep.scenarios.settings import SCENARIOS
from clsweep.store.files import Record, Store
from clsweep.store.migrations.identities import stored_code_changes_itself
from clsweep.store.migrations.results import is_undated
from clsweep.store.sources import read_manifest, superseded_fingerprints


class SupersededRuns:
    def __init__(self, store: Store, misread: Set[str] = frozenset()) -> None:
        """`misread` has fingerprints that a fix has replaced, of which the store learns only when it is prepared."""
        self._store, self._cuts, self._also_misread = store, SupersededCuts(store), misread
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


class SupersededCuts:
    """Knows a store's runs that were scored on a cut which has since been mended. It reads each data set once."""

    def __init__(self, store: Store) -> None:
        self._store, self._has_training_copies = store, cache(self._look_for_training_copies)

    def because(self, record: Record) -> str | None:
        """`record` is a run's, from its result, its failure or its sweep."""
        if record.get("data_fingerprint") in self._replaced:
            return "copies of an image now stay on one side of the test set that clsweep cuts"
        if not record.get("validation") or record.get("groups_copies"):
            return None
        subset = (record["settings"].get(f"dataset.{key}") for key in ("classes", "train_per_class"))
        if self._has_training_copies(record["data_fingerprint"], *subset):
            return "copies of an image now stay on one side of the validation set"
        return None

    @cached_property
    def _replaced(self) -> set[str]:
        store = self._store
        # A file browser leaves its own files among the folders.
        cuts = (Cut.read(store, name) for name in store.names("datasets") if name.isalnum())
        return {cut.replaces for cut in cuts if cut and cut.replaces}

    def _look_for_training_copies(self, fingerprint: str, classes: int | None, per_class: int | None) -> bool:
        if read_manifest(self._store, "datasets", fingerprint) is None:
            return False
        manifest = Manifest.read(self._store, fingerprint)
        subset = DatasetSettings(name=manifest.name, classes=classes, train_per_class=per_class)
        copies = Copies.find(self._store, manifest)
        return copies is not None and copies.within(manifest, subset).are_in_training
