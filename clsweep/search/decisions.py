"""A search's log in the store. Replaying it gives the scheduler's whole state, with no experiment file.

searches/ID/decisions/N.json   what was decided, in order. Each is written before anything is done about it
searches/ID/rules.json         the rungs and the objectives, for a reader that has no experiment file
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Literal

from clsweep.errors import ClsweepError
from clsweep.search.rules import Rules, Rung
from clsweep.search.scheduler import Decision, Scheduler
from clsweep.search.trials import Trial
from clsweep.store.files import Store
from clsweep.store.migrations import rounds

#: What replaying a record raises if it is JSON, but not what was written.
_MALFORMED = (LookupError, TypeError, ValueError)
TrialOutcome = Literal["winner", "complete", "stopped early", "failed", "paused", "running"]


class DecisionLog:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self.length = 0
        #: The records from the first that is damaged or missing.
        self._unusable: list[str] = []

    def replay(self, rules: Rules) -> Scheduler:
        folder, scheduler = f"{self._folder}/decisions", Scheduler(rules)
        found = self._store.read_valid(listed := [f"{folder}/{name}" for name in self._store.names(folder)])
        paths = list(takewhile(found.__contains__, map(self._path, count())))
        for number, path in enumerate(paths):
            try:
                scheduler.decide(found[path]["decisions"])
            except _MALFORMED:
                self._store.warn_damaged(path)
                scheduler, paths = Scheduler(rules), paths[:number]
                scheduler.decide(decision for each in paths for decision in found[each]["decisions"])
                break
        self.length, self._unusable = len(paths), sorted(set(listed) - set(paths))
        return scheduler

    def open(self, rules: Rules, objectives: list[str]) -> None:
        """For appending. The search goes on from before any damage, and finds the later runs in the store."""
        for path in self._unusable:
            self._store.set_aside(path)
        fields = {name: getattr(rules, name) for name in ("rungs", "data_sets", "signs", "worst")}
        record, path = _as_stored(fields | {"objectives": objectives}), f"{self._folder}/rules.json"
        if self._store.read(path) != record:
            self._store.write(path, record)

    def append(self, decisions: list[Decision]) -> None:
        if decisions:
            standing = self._store.create(self._path(self.length), {"decisions": decisions})
            if standing["decisions"] != _as_stored(decisions):
                raise ClsweepError("Another command has taken this search over. The same command follows it from here.")
            self.length += 1

    def _path(self, number: int) -> str:
        return f"{self._folder}/decisions/{number:08}.json"


@dataclass(frozen=True)
class TrialSummary:
    number: int
    params: dict[str, Any]
    #: By objective, its validation score at the last rung that it passed. Empty if it has none.
    scores: dict[str, float]
    #: The share of a complete trial's training that those scores rest on.
    progress: float
    #: The progress and the scores at each rung that it passed, less those that had no value yet.
    rungs: list[tuple[float, dict[str, float]]]
    status: TrialOutcome
    seconds: float
    failure: str | None


def summarise(scheduler: Scheduler, objectives: list[str]) -> list[TrialSummary]:
    rules = scheduler.rules

    def progress(rungs_passed: int) -> float:
        return rules.training(rungs_passed) / rules.training(len(rules.rungs))

    def named(scores: list[float]) -> dict[str, float]:
        return {name: score for name, score in zip(objectives, scores, strict=True) if not math.isnan(score)}

    def status(trial: Trial) -> TrialOutcome:
        if [trial.number] == (scheduler.finalists or [])[:1]:
            return "winner"
        return "stopped early" if trial.state == "pruned" else trial.state

    return [
        TrialSummary(
            trial.number,
            trial.params,
            named(trial.values) if trial.values else {},
            progress(len(trial.scores)),
            [(progress(passed), named(scores)) for passed, scores in enumerate(trial.scores, 1)],
            status(trial),
            scheduler.seconds[trial.number],
            trial.failure,
        )
        for trial in scheduler.trials
    ]


def read_trials(store: Store, search_id: str) -> list[TrialSummary]:
    """A search's trials as they stand. Running the search writes a `rules.json` that is missing or damaged."""
    folder = f"searches/{search_id}"
    with suppress(*_MALFORMED):
        if record := store.read(f"{folder}/rules.json"):
            rungs = [Rung(*rung) for rung in record["rungs"]]
            rules = Rules(rungs, record["data_sets"], record["signs"], trials=0, worst=record["worst"])
            return summarise(DecisionLog(store, folder).replay(rules), record["objectives"])
    return []


def read_proposals(store: Store, search_id: str) -> list[dict[str, Any]]:
    """The values of a search's trials, in order, as far as its records can be read. It needs no `rules.json`."""
    folder, found = f"searches/{search_id}", list[dict[str, Any]]()
    paths = [f"{folder}/decisions/{name}" for name in sorted(store.names(f"{folder}/decisions"))]
    with suppress(*_MALFORMED):
        for _, record in sorted(store.read_valid(paths).items()):
            found += [dict(each["params"]) for each in record["decisions"] if each["do"] == "propose"]
        found += [] if paths else rounds.proposals(store, folder)
    return found


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value))
