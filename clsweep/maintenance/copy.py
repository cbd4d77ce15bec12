"""One store is copied into another, which is whole at every moment: nothing arrives before the files that it names.

What the target holds already stands, so a copy can be repeated or cut short. A sweep may be writing the source.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from clsweep.maintenance.inventory import Inventory
from clsweep.maintenance.verify import prepared_files
from clsweep.store.cache import checked_file
from clsweep.store.files import DamagedFile, Record, Store
from clsweep.store.layout import FOLDERS, is_bulky, run_of
from clsweep.store.migrations.identities import copy_identities
from clsweep.store.results import NO_MODEL, Results, history_path, model_path
from clsweep.store.sweeps import PAUSED

_AT_ONCE = 8
#: What has to be copied in one order. A search's files are one such step, as its decisions count only with no gap.
CopyStep = Callable[[], None]


class StoreCopy:
    def __init__(self, source: Inventory, target: Inventory, with_data: bool) -> None:
        self._source, self._target, self._with_data = source, target, with_data
        self.notes: list[str] = []
        #: What was written, with its bytes.
        self.copied: dict[str, int] = {}
        #: Why something was left out.
        self.damage: list[str] = []
        self._note_precisions()

    def run(self, progress: Callable[[int, int], None]) -> None:
        stages = [list(self._steps(name)) for name, folder in reversed(FOLDERS.items()) if folder.copied != "no"]
        done, total, pool = 0, sum(map(len, stages)), ThreadPoolExecutor(_AT_ONCE)
        try:
            for stage in stages:
                for _ in pool.map(self._take, stage):
                    progress(done := done + 1, total)
        finally:
            pool.shutdown(cancel_futures=True)
        copy_identities(self._source.store, self._target.store)

    def _take(self, step: CopyStep) -> None:
        try:
            step()
        except DamagedFile as error:
            self.damage.append(f"{error.place} {error.fault}")

    def _steps(self, folder: str) -> Iterator[CopyStep]:
        """Histories and models go with their result, and images and weights with their manifest."""
        paths, held = self._source.within(folder), self._target.sizes
        if folder == "results":
            yield from (partial(self._copy_run, run_id) for run_id in self._missing_runs())
        elif folder == "searches":
            by_search = defaultdict[str, list[str]](list)
            for path in sorted(paths):
                by_search["/".join(path.split("/")[:2])].append(path)
            yield from (partial(self._copy_search, *each) for each in by_search.items())
        elif folder == "commands":
            yield from (partial(self._copy_if_newer, path) for path in paths)
        elif folder in ("datasets", "backbones"):
            for path in paths:
                if path.endswith("/manifest.json") and (self._with_data or path not in held):
                    yield partial(self._copy_prepared, path)
                elif not is_bulky(path) and path not in held:
                    yield partial(self._copy_file, path)
        elif folder not in ("histories", "models"):
            for path in paths:
                is_overtaken = FOLDERS[folder].is_by_run and run_of(path) in self._target.done
                if path not in held and not is_overtaken and (self._with_data or not is_bulky(path)):
                    yield partial(self._copy_file, path)

    def _note_precisions(self) -> None:
        shared = sorted(set(self._source.within("experiments")) & self._target.sizes.keys())
        theirs, target = self._source.store.read_valid(shared), self._target.store
        for path, ours in target.read_valid(theirs).items():
            if theirs[path]["precision"] != ours["precision"]:
                self.notes.append(
                    f"{ours['experiment']} has the precision {ours['precision']} in {target}. Add"
                    f" --set train.precision={theirs[path]['precision']} to report the runs that were copied."
                )

    def _copy_if_newer(self, path: str) -> None:
        ours = self._target.store.read(path)
        if ours is None or (self._source.store.read(path) or ours)["updated"] > ours["updated"]:
            self._copy_file(path)

    def _copy_file(self, path: str) -> None:
        if (content := self._source.store.read_bytes(path)) is not None:  # a living sweep removes files as it goes
            if path.endswith(".json"):
                self._source.store.decode(path, content)
            self._write(path, content)

    def _write(self, path: str, content: bytes) -> None:
        self._target.store.write_bytes(path, content)
        self.copied[path] = len(content)

    def _copy_prepared(self, path: str) -> None:
        """Equal images can be compressed differently, so shards go only with the manifest that has their checksums."""
        source, target = self._source.store, self._target.store
        [theirs], ours = source.read_many([path]), target.read(path)
        held = {} if ours is None else prepared_files(path, ours)
        if held and held.keys() <= self._target.sizes.keys():
            return
        files = prepared_files(path, theirs)
        if self._with_data and any(map(source.exists, files)):
            for file, checksum in files.items():
                if file not in self._target.sizes or held.get(file) != checksum:
                    with checked_file(source, file, checksum) as local:
                        target.upload(local, file)
                        self.copied[file] = local.stat().st_size
        elif ours is not None:
            return
        if theirs != ours:
            self._copy_file(path)

    def _missing_runs(self) -> list[str]:
        """With those whose files differ between the listings, since the target's may not be whole."""
        source, target = self._source, self._target
        own = source.within("results", "histories", "models")
        return sorted(source.done & {run_of(path) for path in own if target.sizes.get(path) != source.sizes[path]})

    def _copy_run(self, run_id: str) -> None:
        source, target, path = self._source.store, self._target.store, f"results/{run_id}.json"
        held = None
        with suppress(DamagedFile):
            held = _whole_run(target, run_id) if run_id in self._target.done else None
        if (held and held[2] is not None) or (found := _whole_run(source, run_id)) is None:
            return
        result, history, model = found
        if held and model is None:
            return
        self._write(history_path(result), history)
        if model is not None:
            self._write(model_path(result), model)
        if run_id in self._target.done:
            target.write(path, result)
        else:
            target.create(path, result)  # the target's own sweep may have finished it meanwhile
        self.copied[path] = self._source.sizes[path]

    def _copy_search(self, folder: str, paths: list[str]) -> None:
        source, target = self._source.store, self._target.store
        ours = target.read_valid(path for path in paths if path in self._target.sizes and _is_a_decision(path))
        if any(record != ours[path] for path, record in source.read_valid(ours).items()):
            self.notes.append(f"{folder} tried other trials in {target}, which is kept.")  # such records do not mix
            return
        for path in sorted(paths, key=lambda path: not _is_a_decision(path)):
            if path not in ours and (_is_a_decision(path) or source.read_bytes(path) != target.read_bytes(path)):
                self._copy_file(path)


def _is_a_decision(path: str) -> bool:
    return path.endswith(".json") and not path.endswith(f"/{PAUSED}")


def _whole_run(store: Store, run_id: str) -> tuple[Record, bytes, bytes | None] | None:
    """Its result, history and model, checked; an export may have left the model out. None if it has gone."""
    path = f"results/{run_id}.json"
    while (content := store.read_bytes(path)) is not None:
        result = store.decode(path, content)
        try:
            store.decode(history_path(result), history := store.read_bytes(history_path(result)))
            return result, history or b"", None if result.get(NO_MODEL) else Results(store).model(result)
        except DamagedFile:
            if store.read_bytes(path) == content:  # else `--fresh` has just replaced it
                raise
    return None
