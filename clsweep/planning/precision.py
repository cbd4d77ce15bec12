"""What `train.precision: auto` comes to. The hardware decides only where the store has none of the runs yet.

experiments/KEY.json   what it came to when an experiment of this title first ran
"""

from collections.abc import Callable, Iterable
from functools import cached_property

from clsweep.runs.run import Run
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.migrations.results import is_sound_precision
from clsweep.store.results import Results
from clsweep.train_settings import Precision

#: The runs that something would ask for at a precision.
RunsAt = Callable[[Precision], Iterable[Run]]


class AutoPrecision:
    def __init__(self, store: Store, title: str) -> None:
        self._store, self._title, self._path = store, title, f"experiments/{digest(title)}.json"

    def of_experiment(self, runs_at: RunsAt) -> Precision | None:
        """None until the hardware has been asked."""
        own = self._records.get(self._title, {})
        is_sound = is_sound_precision(own)
        if own and is_sound and len(self._choices) == 1:
            return self._choices[0]
        return self._most_used(runs_at, own.get("precision")) or (own.get("precision") if is_sound else None)

    def of_cell(self, runs_at: RunsAt, usual: Precision) -> Precision:
        """A cell that has none of its runs at the experiment's precision may have them at another."""
        if len(self._choices) == 1 or self._count(runs_at, usual):
            return usual
        return self._most_used(runs_at, usual) or usual

    def settle(self, precision: Precision) -> None:
        """Call it once a kernel has run on the device. Of two commands, the first decides."""
        record = {"experiment": self._title, "precision": precision, "was_tried": True}
        if not self._store.create(self._path, record).get("was_tried"):
            self._store.write(self._path, record)

    def _most_used(self, runs_at: RunsAt, preferred: Precision | None) -> Precision | None:
        counts = {each: self._count(runs_at, each) for each in self._choices}
        return max(filter(counts.get, counts), key=lambda each: (counts[each], each == preferred), default=None)

    def _count(self, runs_at: RunsAt, precision: Precision) -> int:
        return sum(run.id in self._begun for run in runs_at(precision))

    @cached_property
    def _records(self) -> dict[str, dict]:
        paths = (f"experiments/{name}" for name in self._store.names("experiments") if name.endswith(".json"))
        return {record["experiment"]: record for record in self._store.read_valid(paths).values()}

    @cached_property
    def _choices(self) -> list[Precision]:
        """Only what `auto` has come to here: a run whose precision was named may have been meant as a comparison."""
        return sorted({record["precision"] for record in self._records.values()})

    @cached_property
    def _begun(self) -> set[str]:
        results = Results(self._store)
        return {*results.outcomes().done, *results.started()}
