"""Where runs leave their outcomes.

A result names its history and its model, and a paused run has its history so far beside its checkpoints.
A damaged record costs only its own run: it counts as absent, so the run is trained again.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from clsweep.code_version import code_version
from clsweep.errors import InputError, StoreError
from clsweep.history import History
from clsweep.settings import digest
from clsweep.store.files import DamagedFile, Record, Store
from clsweep.store.migrations.results import is_well_formed_model
from clsweep.store.redaction import redact_urls

RunStatus = Literal["done", "failed", "paused", "pending"]
#: True in a result that was exported without its trained tensors.
NO_MODEL = "model_left_out"
#: Fewer results are read as quickly one by one.
FEWEST_INDEXED = 100
#: What this process has read beyond the index. A command looks several times, and `status --watch` again and again.
_read = WeakKeyDictionary[Store, dict[str, Record]]()


@dataclass(frozen=True)
class Outcomes:
    """Which runs are done and which have failed, from two listings."""

    #: With the version of each one's result.
    done: Mapping[str, str]
    failed: frozenset[str]

    def status(self, run_id: str | None) -> RunStatus:
        return "done" if run_id in self.done else "failed" if run_id in self.failed else "pending"

    def done_among(self, run_ids: Iterable[str]) -> dict[str, str]:
        return {run_id: self.done[run_id] for run_id in run_ids if run_id in self.done}


class PartialResult(NamedTuple):
    history: History
    #: What the run has taken in all.
    seconds: float


class Results:
    def __init__(self, store: Store) -> None:
        self.store = store

    def outcomes(self) -> Outcomes:
        done = {name.removesuffix(".json"): version for name, version in self.store.versions("results").items()}
        return Outcomes(done, self._ids("failures").difference(done))

    def is_done(self, run_id: str) -> bool:
        return self.result(run_id) is not None

    def find(self, run_id: str) -> Record:
        """The result whose id this is, or begins with."""
        run_id = run_id.strip().lower()
        matches = sorted(each for each in self._ids("results") if run_id and each.startswith(run_id))
        if len(matches) > 1:
            raise InputError(f"{len(matches)} runs' ids begin with {run_id}, such as {matches[0]} and {matches[1]}.")
        if not matches:
            raise InputError(f"{self.store} has no finished run '{run_id}'. `clsweep plan FILE` lists the ids.")
        return self.store.read_many([f"results/{matches[0]}.json"])[0]

    def result(self, run_id: str) -> Record | None:
        return self.results([run_id]).get(run_id)

    def failure(self, run_id: str) -> Record | None:
        return self.failures([run_id]).get(run_id)

    def results(self, run_ids: Iterable[str]) -> dict[str, Record]:
        return self._by_id("results", run_ids)

    def failures(self, run_ids: Iterable[str]) -> dict[str, Record]:
        return self._by_id("failures", run_ids)

    def histories(self, results: Iterable[Record]) -> list[History]:
        return list(map(History.from_record, self.store.read_many(map(history_path, results))))

    def with_histories(self, results: Iterable[Record]) -> list[tuple[Record, History]]:
        """Less the runs whose history is missing or damaged."""
        by_path = {history_path(result): result for result in results}
        records = self.store.read_valid(by_path)
        for path in by_path:
            if path not in records and not self.store.exists(path):
                self.store.warn_damaged(path, "is missing")
        return [(by_path[path], History.from_record(record)) for path, record in records.items()]

    def model(self, result: Record) -> bytes:
        if result.get(NO_MODEL):
            raise InputError(f"Run {result['id']} was exported without --models. Train it in another store to use it.")
        if (content := self.store.read_bytes(path := model_path(result))) is None:
            raise DamagedFile.at(self.store, path, "is missing")
        checksum = result.get("model_sha256")
        if not (checksum == hashlib.sha256(content).hexdigest() if checksum else is_well_formed_model(content)):
            raise DamagedFile.at(self.store, path, "does not match its checksum")
        return content

    def finish(self, result: Record, history: History, model: bytes) -> None:
        """Of two drivers that finish the same run, the first result stands, with its own history and model."""
        run_id, record = result["id"], history.to_record()
        name = f"{run_id}-{digest(record)[:8]}"
        result = result | {"artifacts": name, "model_sha256": hashlib.sha256(model).hexdigest()}
        self.store.write(history_path(result), record)
        self.store.write_bytes(model_path(result), model)
        if self.store.create(f"results/{run_id}.json", result)["artifacts"] != name:
            self._remove_artifacts(name)
        self.store.remove(f"failures/{run_id}.json")
        self.store.remove(checkpoint_folder(run_id))

    def pause(self, run: Record, history: History, seconds: float) -> None:
        record = {**run, "history": history.to_record(), "seconds": seconds}
        self.store.write(f"{checkpoint_folder(run['id'])}/paused.json", record)

    def paused(self, run_id: str) -> Record | None:
        return self.store.read(f"{checkpoint_folder(run_id)}/paused.json")

    def progress(self, run_id: str, share: float) -> PartialResult | None:
        """A run's history up to a share of its stream. None unless it is done, or was paused there or later."""
        # A run that ends meanwhile loses its pause only once it has a result.
        if share < 1 and (paused := self.paused(run_id)):
            with suppress(KeyError, TypeError):
                if (history := History.from_record(paused["history"]).until(share)) is not None:
                    return PartialResult(history, paused["seconds"])
        if (result := self.result(run_id)) is None:
            return None
        if not (pairs := self.with_histories([result])):
            if self.result(run_id) != result:  # it has just been replaced
                return self.progress(run_id, share)
            self.store.set_aside(f"results/{run_id}.json")  # so that it is trained again
            return None
        [(_, whole)] = pairs
        return PartialResult((whole.until(share) if share < 1 else None) or whole, result["seconds"])

    def fail(self, run: Record, reason: str, *, permanent: bool, details: str = "") -> None:
        """A permanent failure, such as divergence, would only repeat, so later commands do not try again."""
        reason, details = redact_urls(reason), redact_urls(details)
        failure = {**run, "reason": reason, "permanent": permanent, "details": details}
        made = {"clsweep": code_version(), "finished_at": datetime.now(UTC).isoformat(timespec="seconds")}
        self.store.write(f"failures/{run['id']}.json", failure | {"provenance": made})
        if permanent:
            self.store.remove(checkpoint_folder(run["id"]))

    def forget(self, run_ids: Iterable[str]) -> None:
        wanted, outcomes = set(run_ids), self.outcomes()
        for run_id, result in self.results(outcomes.done_among(wanted)).items():
            self.store.remove(f"results/{run_id}.json")
            self._remove_artifacts(result["artifacts"])
        self.clear_failures(wanted & outcomes.failed)
        self.clear_checkpoints(wanted)

    def clear_failures(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self.store.remove(f"failures/{run_id}.json")

    def started(self) -> set[str]:
        """The runs that have a checkpoint."""
        return set(self.store.names("checkpoints"))

    def task_reached(self, run_id: str) -> int:
        """A checkpoint's name begins with its task."""
        tasks = (name.partition("-")[0] for name in self.store.names(checkpoint_folder(run_id)))
        return max((int(task) for task in tasks if task.isdigit()), default=0)

    def clear_checkpoints(self, run_ids: Iterable[str]) -> None:
        for run_id in self.started().intersection(run_ids):
            self.store.remove(checkpoint_folder(run_id))

    def _ids(self, folder: str) -> frozenset[str]:
        return frozenset(name.removesuffix(".json") for name in self.store.names(folder))

    def _by_id(self, folder: str, run_ids: Iterable[str]) -> dict[str, Record]:
        records = self.store.read_valid(f"{folder}/{run_id}.json" for run_id in run_ids)
        return {record["id"]: record for record in records.values()}

    def _remove_artifacts(self, name: str) -> None:
        self.store.remove(f"histories/{name}.json")
        self.store.remove(f"models/{name}.safetensors")


def checkpoint_folder(run_id: str) -> str:
    return f"checkpoints/{run_id}"


def history_path(result: Record) -> str:
    return f"histories/{result['artifacts']}.json"


def model_path(result: Record) -> str:
    return f"models/{result['artifacts']}.safetensors"


def read_results(store: Store, sweep: str, versions: Mapping[str, str], update: bool = False) -> dict[str, Record]:
    """A sweep's results in one file, since a remote store takes a request for each.

    The results of finished runs, by id, less those that are damaged.

    Args: store: Where they lie. sweep: The sweep's key. versions: For each id, its version in `Outcomes.done`.
    update: Bring the index up to date as well. It is only a cache. An entry counts while the listing shows the very
    file that it was copied from.
    """
    if store.is_local or len(versions) < FEWEST_INDEXED:
        return Results(store).results(versions)
    path, entries = f"indexes/{sweep}.json", dict[str, Record]()
    with suppress(StoreError):  # the results themselves may be whole
        entries = (store.read(path) or {}).get("results", {})
    names, read = {key: f"{key}@{version}" for key, version in versions.items()}, _read.setdefault(store, {})
    lacking = Results(store).results(key for key, name in names.items() if name not in entries and name not in read)
    read |= {names[key]: result for key, result in lacking.items()}
    results = {key: result for key, name in names.items() if (result := entries.get(name) or read.get(name))}
    if update and any(names[key] not in entries for key in results):
        store.write(path, {"results": {names[key]: result for key, result in results.items()}})
    return results
