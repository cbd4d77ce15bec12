"""What a store holds, from a listing of each of its folders."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from clsweep.store.files import SET_ASIDE, Record, Store
from clsweep.store.results import Results
from clsweep.store.sweeps import is_its_wave, read_waves, sweep_keys

#: Anything else beside them is the user's own, and is never touched. A folder comes before those whose files it names.
#: A sweep writes in the opposite order, so listings that are made in this one never name a file that they lack.
FOLDERS = (
    *("reports", "searches", "sweeps", "reruns", "failures", "results", "histories", "models", "checkpoints"),
    *("experiments", "sources", "features", "code", "streams", "datasets", "backbones"),
    *("indexes", "live", "submissions", "drivers", "mlflow", SET_ASIDE),
)


class Usage(NamedTuple):
    label: str
    files: int
    size: int


class Inventory:
    def __init__(self, store: Store) -> None:
        self.store = store
        #: Each file's bytes, by its path. Drafts, whose names begin with a dot, are among them.
        self.sizes = {path: size for folder in FOLDERS for path, size in store.sizes(folder).items()}

    def within(self, folder: str) -> list[str]:
        return [path for path in self.sizes if path.startswith(f"{folder}/") and not is_draft(path)]

    def records(self, folder: str) -> dict[str, Record]:
        """By path, less the damaged ones."""
        return self.store.read_sound(path for path in self.within(folder) if path.endswith(".json"))

    @cached_property
    def done(self) -> set[str]:
        return {run_of(path) for path in self.within("results") if f"results/{run_of(path)}.json" == path}

    @cached_property
    def results(self) -> dict[str, Record]:
        """By id, less the damaged ones."""
        return Results(self.store).results(self.done)

    @cached_property
    def waves(self) -> dict[str, Record]:
        return {path: wave for path, wave in self.records("sweeps").items() if is_its_wave(path, wave)}

    @property
    def runs(self) -> list[Record]:
        """A sweep lists its runs before they start, so the unfinished ones are among these."""
        return [*self.results.values(), *(run for wave in self.waves.values() for run in wave["runs"])]

    def by_folder(self) -> list[Usage]:
        return self._usage({path: [path.partition("/")[0]] for path in self.sizes})

    def by_experiment(self) -> list[Usage]:
        """Of the runs' own files. A run that two experiments share counts in both."""
        places = sweep_places(self.store)
        folders = ("results", "histories", "models", "failures", "checkpoints")
        paths = (path for folder in folders for path in self.within(folder))
        return self._usage({path: list(places.get(run_of(path), ["(none)"])) for path in paths})

    def _usage(self, labels: dict[str, list[str]]) -> list[Usage]:
        files, sizes = Counter[str](), Counter[str]()
        for path, own in labels.items():
            files.update(own)
            sizes.update(dict.fromkeys(own, self.sizes[path]))
        return [Usage(label, files[label], size) for label, size in sizes.most_common()]


def sweep_places(store: Store) -> dict[str, dict[str, str]]:
    """By run id: its name in each experiment that has asked for it."""
    places: dict[str, dict[str, str]] = {}
    for wave in (wave for key in sweep_keys(store) for wave in read_waves(store, key)):
        for run in wave["runs"]:
            places.setdefault(run["id"], {}).setdefault(wave["title"], run["labels"]["name"])
    return places


def run_of(path: str) -> str:
    """The id that a run's file or folder is named after."""
    return path.split("/")[1].partition(".")[0].partition("-")[0]


def is_draft(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".")


def is_bulky(path: str) -> bool:
    """What only training and prediction need."""
    folder = path.partition("/")[0]
    return folder in ("features", "checkpoints") or (folder in ("datasets", "backbones") and path[-5:] != ".json")
