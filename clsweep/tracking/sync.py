"""Brings MLflow up to date with the store, by writing the runs that differ from the view."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mlflow.entities import Experiment

from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.store.sweeps import sweep_keys
from clsweep.tracking.experiments import VERSION, open_experiment, ownership, set_tag
from clsweep.tracking.location import connect, local_folder, write_lock
from clsweep.tracking.notes import NOTE, joined, users_part
from clsweep.tracking.pages import page_links, page_tags, pages
from clsweep.tracking.sweeps import StoredSweep, SweepReader
from clsweep.tracking.view import SWEEP, MlflowRun, MlflowView
from clsweep.tracking.writer import MlflowWriter

_HISTORIES_AT_A_TIME = 100


@dataclass(frozen=True)
class Synced:
    #: The experiment's.
    name: str
    state: str
    #: By what each shows, the part of its address from the # on.
    links: dict[str, str]
    #: The sweep's runs by their state, and its trials.
    runs: Counter[str]
    trials: int
    #: MLflow's runs that this update wrote, and those that it had no time for.
    written: int
    left: int


class SweepSync:
    def __init__(self, reader: SweepReader, sweep_id: str, uri: str | None) -> None:
        self._reader, self._store, self._sweep_id = reader, reader.store, sweep_id
        self._client = connect(self._store, uri)
        self._folder = None if uri else local_folder(self._store)
        #: The experiment, and the version of each run that it is known to hold.
        self._experiment_id, self._versions = "", dict[str, str | None]()
        self._last: tuple[object, Synced] | None = None

    def update(self, thorough: bool = False, has_time: Callable[[int], bool] = lambda written: True) -> Synced:
        """`thorough` lists MLflow's runs, and so finds what others have done to them."""
        sweep = self._reader.sweeps()[self._sweep_id]
        stamp = [(each.id, each.updated, each.state) for each in sweep.commands]
        if not thorough and self._last and self._last[0] == stamp and not self._last[1].left:
            return replace(self._last[1], written=0)
        artifacts = self._folder and self._folder / "artifacts"
        with write_lock(self._folder):
            own, *former = open_experiment(self._client, self._store, sweep, artifacts)
        writer = MlflowWriter(self._client, self._store, [each.experiment_id for each in (own, *former)], artifacts)
        view = self._view(sweep)
        if thorough or own.experiment_id != self._experiment_id:
            if not thorough and own.tags.get(VERSION) == _version(view):
                self._versions = {key: run.version for key, run in view.runs.items() if key != SWEEP}
            else:
                self._versions = writer.versions()
                view = self._view(self._reader.sweeps()[self._sweep_id])  # no older than the listing
            self._experiment_id = own.experiment_id
        stale = [run for key, run in view.runs.items() if self._versions.get(key) != run.version]
        stale.sort(key=lambda run: (run.key != SWEEP, run.tags["kind"] != "trial", run.is_over))  # what is live first
        shown = pages(view)
        self._tag(own, ownership(view.sweep) | page_tags(shown) | ({VERSION: ""} if stale else {}))

        written = 0
        for outline, run in self._with_histories(view, stale):
            if written and not has_time(written):
                break
            with write_lock(self._folder):
                if run is not None:
                    writer.write(run, outline.version, view.sweep.updated)
            self._versions[outline.key], written = outline.version, written + 1
        links = page_links(own.experiment_id, shown, next((run.info.run_id for run in writer.find(SWEEP)), None))
        menu = " · ".join(f"[{name.capitalize()}]({link})" for name, link in links.items())
        own = self._client.get_experiment(own.experiment_id)  # its user may have written on it meanwhile
        self._tag(own, {NOTE: joined(users_part(own.tags.get(NOTE, "")), menu)})
        if written == len(stale):
            self._tidy(writer, view, former)
            set_tag(self._client, own, VERSION, _version(view))
        self._last = stamp, _synced(own, view, links, written, len(stale) - written)
        return self._last[1]

    def reread(self) -> None:
        """Results may have changed under the sweep, by another that shares its runs."""
        self._reader.forget_results()
        self._last = None

    def _view(self, sweep: StoredSweep) -> MlflowView:
        return MlflowView(sweep, self._reader.outcomes(sweep), str(self._store))

    def _with_histories(self, view: MlflowView, runs: list[MlflowRun]) -> Iterator[tuple[MlflowRun, MlflowRun | None]]:
        """Each run, and then the same in full, or None if its history is damaged."""
        results = view.outcomes.results
        for start in range(0, len(runs), _HISTORIES_AT_A_TIME):
            some = runs[start : start + _HISTORIES_AT_A_TIME]
            pairs = Results(self._store).with_histories(results[run.key] for run in some if run.key in results)
            whole = {result["id"]: view.with_history(view.runs[result["id"]], history) for result, history in pairs}
            yield from ((run, whole.get(run.key) if run.key in results else run) for run in some)

    def _tag(self, experiment: Experiment, tags: dict[str, str]) -> None:
        for key, value in tags.items():
            if experiment.tags.get(key) != value:
                set_tag(self._client, experiment, key, value)

    def _tidy(self, writer: MlflowWriter, view: MlflowView, former: list[Experiment]) -> None:
        with write_lock(self._folder):
            for key in self._versions.keys() - view.runs.keys():
                writer.remove(key)
                del self._versions[key]
            for experiment in former:
                if not self._client.search_runs([experiment.experiment_id], max_results=1):
                    self._client.delete_experiment(experiment.experiment_id)


class StoreSync:
    """Every sweep of a store, with those that begin later."""

    def __init__(self, store: Store, uri: str | None) -> None:
        self._store, self._uri = store, uri
        self._readers: dict[str, SweepReader] = {}
        self._syncs: dict[str, SweepSync] = {}
        self._ended: set[str] = set()

    def update(self, has_time: Callable[[int], bool] = lambda written: True) -> Iterator[tuple[str, Synced]]:
        """With each sweep's id, the oldest first."""
        self._readers = {
            key: self._readers.get(key) or SweepReader(self._store, key) for key in sweep_keys(self._store)
        }
        sweeps = [(sweep, reader) for reader in self._readers.values() for sweep in reader.sweeps().values()]
        ended = {each.id for sweep, _ in sweeps for each in sweep.commands if each.state != "running"}
        for sync in self._syncs.values() if ended != self._ended else ():
            sync.reread()
        self._ended = ended
        for sweep, reader in sorted(sweeps, key=lambda each: each[0].commands[0].started):
            # It is put back only if all goes well: after an error, it may not know what MLflow holds.
            known = self._syncs.pop(sweep.id, None)
            sync = known or SweepSync(reader, sweep.id, self._uri)
            synced = sync.update(known is None, has_time)
            self._syncs[sweep.id] = sync
            yield sweep.id, synced


def _version(view: MlflowView) -> str:
    return digest({key: run.version for key, run in view.runs.items() if key != SWEEP})


def _synced(experiment: Experiment, view: MlflowView, links: dict[str, str], written: int, left: int) -> Synced:
    states = (view.runs[key].tags["state"] if key in view.runs else "not in the store" for key in view.sweep.members)
    trials = sum(run.tags["kind"] == "trial" for run in view.runs.values())
    return Synced(experiment.name, view.sweep.state, links, Counter(states), trials, written, left)
