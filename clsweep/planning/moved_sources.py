"""What a local source was, for a project that has moved without it. Nothing can be read, so only the paths can tell."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from clsweep.errors import SettingError
from clsweep.experiment.file import ExperimentSpec
from clsweep.store.files import Record, Store
from clsweep.store.migrations.pointers import paths_in_runs
from clsweep.store.origins import Source, SourceState
from clsweep.store.sources import SourceRecord
from clsweep.store.stamps import local_path
from clsweep.store.sweeps import read_run_lists, sweep_key, sweep_keys

_SECTIONS = {"datasets": "dataset", "backbones": "backbone"}
_FINGERPRINTS = {"datasets": "data_fingerprint", "backbones": "weights_fingerprint"}


class MovedSource(NamedTuple):
    pointer: SourceRecord
    #: Where it lay, by key.
    paths: dict[str, str]
    #: Why it may be shown but not trained on.
    objection: str | None = None

    @property
    def place(self) -> str:
        return " and ".join(self.paths.values())

    @property
    def is_still_there(self) -> bool:
        return all(map(local_path, self.paths.values()))


def find_moved_source(
    store: Store, experiment: ExperimentSpec, source: Source, state: SourceState, pointers: list[SourceRecord]
) -> MovedSource | None:
    """A source with the same keys, whose paths were written alike, from a folder elsewhere."""
    section, own_key = _SECTIONS[source.kind], sweep_key(experiment.title)
    alike = [MovedSource(each, each.paths) for each in pointers if each.recipe == source.recipe]
    alike = [each for each in alike if source.written in each.pointer.written]
    has_outdated = any(each.is_outdated for each in pointers)

    def candidates(runs: Iterable[Record]) -> list[MovedSource]:
        earlier = _of_earlier_readers(store, source, runs, experiment.path.resolve().parent) if has_outdated else ()
        return [each for each in (*alike, *earlier) if each.pointer.agrees_with(state)]

    def options(former: MovedSource) -> str:
        return " ".join(f"--set {shlex.quote(f'{section}.{key}={path}')}" for key, path in former.paths.items())

    own_runs = list(_runs(store, [own_key]))
    used = {run[_FINGERPRINTS[source.kind]] for run in own_runs}
    found = [each for each in candidates(own_runs) if each.pointer.fingerprint in used]
    is_own = bool(found)
    if not is_own:
        # The experiment may have been renamed. But what still lies in its old place is another project's.
        others = candidates(_runs(store, (key for key in sweep_keys(store) if key != own_key)))
        found = [each for each in others if not each.is_still_there]
    distinct = list({each.pointer.fingerprint: each for each in found}.values())
    if len(distinct) > 1:
        cause = f"{state.absence}, and the store holds several that it could be. Put it back, or choose one with"
        raise SettingError(f"{section}.{next(iter(source.paths))}", f"{cause} {' or '.join(map(options, distinct))}.")
    if not distinct:
        return None
    [former] = distinct
    if is_own and not former.is_still_there:
        return former
    doubt = "which may be another project's" if is_own else "on which this experiment has never run"
    advice = f"To train on that, add {options(former)}."
    return former._replace(objection=f"{state.absence}. The store holds {former.place}, {doubt}. {advice}")


def _runs(store: Store, keys: Iterable[str]) -> Iterator[Record]:
    return (run for key in keys for run_list in read_run_lists(store, key) for run in run_list["runs"])


def _of_earlier_readers(store: Store, source: Source, runs: Iterable[Record], here: Path) -> Iterator[MovedSource]:
    for paths in paths_in_runs(source, _SECTIONS[source.kind], runs, here):
        if (pointer := SourceRecord.read(store, source.kind, {**source.origin, **paths})) and pointer.is_outdated:
            yield MovedSource(pointer, paths)
