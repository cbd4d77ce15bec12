"""Which of the store's data sets and backbones an experiment's sources are."""

from functools import cache, partial

from clsweep.backbones.settings import Weights
from clsweep.data.manifest import Manifest
from clsweep.experiment.file import Experiment
from clsweep.store.files import Store
from clsweep.store.sources import superseded_fingerprints


class Prepared:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self._store, self._experiment = store, experiment
        self.refresh()

    def refresh(self) -> None:
        self.manifest = cache(partial(Manifest.find, self._store))
        self.weights = cache(partial(Weights.find, self._store))

    def is_superseded(self, fingerprint: str | None) -> bool:
        """Whether a fix to the readers has replaced it."""
        return fingerprint in superseded_fingerprints(self._store)
