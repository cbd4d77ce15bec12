"""`--fresh`: the sweep trains beside its old results, and each is replaced only once its successor exists.

reruns/KEY.json     there until the rerun has ended, so that the same command goes on with it
reruns/KEY-TOKEN/   its own results, failures, checkpoints and searches. Histories and models have names of their own
"""

import uuid

from clsweep.planning.plan import Plan
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.results import Results, checkpoint_folder, history_path, model_path

_FOLDER = "reruns"
_APART = ("results", "failures", "checkpoints", "searches")


class Rerun:
    def __init__(self, plan: Plan) -> None:
        """Begins one, or joins the one that these very settings have begun."""
        self._store, self._key = plan.store, _key_of(plan)
        self._old, token = Results(plan.store), self._store.create(self._marker, {"token": uuid.uuid4().hex})["token"]
        self.folder = f"{_FOLDER}/{self._key}-{token}"
        #: To the sweep, a store that holds only what the rerun has made.
        self.results = Results(plan.store.redirected(_APART, self.folder))
        self._published: set[str] = set()

    @staticmethod
    def is_half_done(plan: Plan) -> bool:
        marker = plan.store.read(f"{_FOLDER}/{(key := _key_of(plan))}.json")
        return marker is not None and bool(plan.store.names(f"{_FOLDER}/{key}-{marker['token']}/results"))

    def publish(self, run_id: str) -> None:
        """Put a run's new result, if it has one, in the old one's place."""
        if run_id in self._published or (new := self.results.result(run_id)) is None:
            return
        path, old = f"results/{run_id}.json", self._old.result(run_id)
        if not self._store.exists(history_path(new)):  # a later rerun has replaced this one too
            self.results.store.remove(path)
            if old is not None:
                self.results.store.write(path, old)
            return
        if old is None or old["artifacts"] != new["artifacts"]:
            self._store.write(path, new)
            for stale in (f"failures/{run_id}.json", *((history_path(old), model_path(old)) if old else ())):
                self._store.remove(stale)
        self._published.add(run_id)

    def publish_all(self) -> int:
        """A command may have died between a result and its publishing. Gives how many there are."""
        for run_id in (done := self.results.outcomes().done):
            self.publish(run_id)
        return len(done)

    def publish_search(self, folder: str, paused: set[str]) -> None:
        """Once it has a winner, and with the runs that it left paused. Until then the old decisions stand."""
        for each in (*map(checkpoint_folder, sorted(paused - self._old.outcomes().done.keys())), folder):
            _replace(self._store, each, f"{self.folder}/{each}")

    def end(self) -> None:
        """The next `--fresh` begins anew."""
        for run_id, failure in self.results.failures(self.results.outcomes().failed).items():
            self._store.write(f"failures/{run_id}.json", failure)
        self._store.remove(self._marker)
        for name in self._store.names(_FOLDER):
            if name.startswith(f"{self._key}-"):
                self._store.remove(f"{_FOLDER}/{name}")

    @property
    def _marker(self) -> str:
        return f"{_FOLDER}/{self._key}.json"


def _key_of(plan: Plan) -> str:
    """Not the resources or the address, which one changes in order to go on."""
    experiment = plan.experiment
    return digest([experiment.title, experiment.seeds, [repr(run.settings()) for run in plan.templates()]])


def _replace(store: Store, folder: str, by: str) -> None:
    """The source stays, so this can be repeated after a kill."""
    paths = sorted(store.sizes(by))
    store.remove(folder)
    for path in paths:
        if (content := store.read_bytes(path)) is not None:
            store.write_bytes(folder + path.removeprefix(by), content)
