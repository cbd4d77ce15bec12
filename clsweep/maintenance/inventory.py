"""What a store holds, from a listing of each of its folders."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from clsweep.store.files import Record, Store
from clsweep.store.layout import FOLDERS, NAMES, run_of, top_folder
from clsweep.store.results import Results
from clsweep.store.sweeps import read_run_lists, sweep_keys


class Usage(NamedTuple):
    label: str
    files: int
    size: int


class Inventory:
    def __init__(self, store: Store) -> None:
        self.store = store
        #: Each file's bytes, by its path. Drafts, whose names begin with a dot, are among them.
        self.sizes = {path: size for folder in NAMES for path, size in store.sizes(folder).items()}

    def within(self, *folders: str) -> list[str]:
        """Their files, less the drafts."""
        prefixes = tuple(f"{folder}/" for folder in folders)
        return [path for path in self.sizes if path.startswith(prefixes) and path.rpartition("/")[2][0] != "."]

    def records(self, folder: str) -> dict[str, Record]:
        """By path, less the damaged ones."""
        return self.store.read_valid(path for path in self.within(folder) if path.endswith(".json"))

    @cached_property
    def done(self) -> set[str]:
        return {run_of(path) for path in self.within("results") if f"results/{run_of(path)}.json" == path}

    @cached_property
    def results(self) -> dict[str, Record]:
        """By id, less the damaged ones."""
        return Results(self.store).results(self.done)

    @cached_property
    def run_lists(self) -> dict[str, Record]:
        return self.records("sweeps")

    @property
    def runs(self) -> list[Record]:
        """A sweep lists its runs before they start, so the unfinished ones are among these."""
        return [*self.results.values(), *(run for run_list in self.run_lists.values() for run in run_list["runs"])]

    def by_folder(self) -> list[Usage]:
        return self._usage({path: [top_folder(path)] for path in self.sizes})

    def by_experiment(self) -> list[Usage]:
        """Of the runs' own files. A run that two experiments share counts in both."""
        places = names_by_experiment(self.store)
        paths = self.within(*(name for name, folder in FOLDERS.items() if folder.is_by_run))
        return self._usage({path: list(places.get(run_of(path), ["(none)"])) for path in paths})

    def _usage(self, labels: dict[str, list[str]]) -> list[Usage]:
        files, sizes = Counter[str](), Counter[str]()
        for path, own in labels.items():
            files.update(own)
            sizes.update(dict.fromkeys(own, self.sizes[path]))
        return [Usage(label, files[label], size) for label, size in sizes.most_common()]


def names_by_experiment(store: Store) -> dict[str, dict[str, str]]:
    """By run id: its name in each experiment that has asked for it."""
    places: dict[str, dict[str, str]] = {}
    for run_list in (run_list for key in sweep_keys(store) for run_list in read_run_lists(store, key)):
        for run in run_list["runs"]:
            places.setdefault(run["id"], {}).setdefault(run_list["title"], run["labels"]["name"])
    return places
