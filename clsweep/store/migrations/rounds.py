"""Searches that 0cc71cb and a4b0bcc ran in rounds, which was then a second algorithm, and the default.

searches/ID/round-N.json    a round's trials, before any had trained. It is empty if the space was used up
searches/ID/scores-N.json   the same trials once the round had ended, with one score for each rung

ID is a hash of the experiment file's settings, so such a search is converted when its file is opened. Its rounds become
the scheduler's decisions, which `run` writes beside them. It keeps its folder and its rungs, and so its runs' ids.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Self

from clsweep.settings import digest
from clsweep.store.files import Record, Store

#: What such a search did, whatever its file said. None of these keys was a part of its id.
SETTINGS: dict[str, Any] = {"schedule": "rounds", "first_rung": 1.0, "eval_parts": 1, "warm_start": False}
_REPLACES = "replaces.json"


@dataclass(frozen=True)
class OldSearch:
    store: Store
    folder: str
    #: For each rung, on how many pairs of seed and scenario it scored a trial.
    rungs: list[int]
    signs: Sequence[int]

    @classmethod
    def find(cls, store: Store, identity: list[Any], streams: int, signs: Sequence[int]) -> Self | None:
        """`identity` is what a4b0bcc's other searches had their id from. It begins with the search's settings."""
        settings = {key: value for key, value in identity[0].items() if key not in SETTINGS}
        folder = f"searches/{digest([settings, *identity[1:]])}"
        if not store.names(folder):
            return None
        rungs, halving = [streams], settings["halving"] if len(signs) == 1 and settings["sampler"] != "nsga2" else 1
        while halving > 1 and rungs[0] > 1:
            rungs.insert(0, math.ceil(rungs[0] / halving))
        return cls(store, folder, rungs, signs)

    def is_replaced_by(self, folder: str) -> bool:
        return self.store.exists(f"{folder}/{_REPLACES}")

    def replace_by(self, store: Store, folder: str) -> None:
        """From when the store holds this folder, the file means that search."""
        store.write(f"{folder}/{_REPLACES}", {"search": self.folder})

    def decisions(self, budget: int, finalists: int) -> list[Record]:
        """The trials of a round that had not ended begin their first rung, and find their runs in the store."""
        trials, is_used_up = self._trials(budget)
        decisions = [decision for trial in trials for decision in _decisions_on(trial)]
        # A time budget ended a search with no other mark than its winner.
        has_ended = is_used_up or len(trials) == budget or self.store.exists(f"{self.folder}/winner.yaml")
        if trials and has_ended and all(trial["state"] != "running" for trial in trials):
            decisions.append({"do": "finalists", "trials": self._ranked(trials)[:finalists], "used_up": is_used_up})
        return decisions

    def _trials(self, budget: int) -> tuple[list[Record], bool]:
        """Up to the first round that is missing or damaged; and whether the space was used up."""
        trials: list[Record] = []
        for number in count():
            added = self._read(f"scores-{number}.json", len(trials)) or self._read(f"round-{number}.json", len(trials))
            if not added or len(trials) >= budget:
                break
            trials += added
        return trials[:budget], added == [] and len(trials) <= budget

    def _read(self, name: str, first_number: int) -> list[Record] | None:
        if (record := self.store.read(path := f"{self.folder}/{name}")) is None:
            return None
        trials = record.get("trials")
        if isinstance(trials, list) and all(self._is_trial(*each) for each in enumerate(trials, first_number)):
            return trials
        self.store.warn_damaged(path)
        return None

    def _is_trial(self, number: int, trial: Any) -> bool:
        top = len(self.rungs)
        climbed = {"running": [0], "failed": range(top), "pruned": range(1, top), "complete": [top]}
        match trial:
            case {"params": dict(), "sampled": dict(), "state": str(state), "scores": list(scores), "failure": _}:
                are_scores = all(
                    isinstance(own, list) and [isinstance(x, int | float) for x in own] == [True] * len(self.signs)
                    for own in scores
                )
                return trial.get("number") == number and len(scores) in climbed.get(state, ()) and are_scores
        return False

    def _ranked(self, trials: list[Record]) -> list[int]:
        """Those that got furthest, with the Pareto front first, and then by the first objective."""
        gains = {
            trial["number"]: [sign * score for sign, score in zip(self.signs, trial["scores"][-1], strict=True)]
            for trial in trials
            if trial["state"] != "failed"
        }
        complete = [own for number, own in gains.items() if trials[number]["state"] == "complete"]

        def place(number: int) -> tuple[int, bool, float]:
            own = gains[number]
            is_beaten = any(each != own and all(a >= b for a, b in zip(each, own, strict=True)) for each in complete)
            return -len(trials[number]["scores"]), is_beaten, -own[0]

        return sorted(gains, key=place)


def proposals(store: Store, folder: str) -> Iterator[Record]:
    """The values of its trials, for a reader that has no experiment file."""
    for record in takewhile(bool, (store.read(f"{folder}/round-{number}.json") or {} for number in count())):
        yield from (dict(trial["params"]) for trial in record["trials"])


def _decisions_on(trial: Record) -> Iterator[Record]:
    about = {"trial": trial["number"]}
    yield {"do": "propose", **about, "params": trial["params"], "sampled": trial["sampled"]}
    for rung, scores in enumerate(trial["scores"], 1):
        # One row stands for all the streams. No accuracy was kept to break ties, and no time.
        yield {"do": "score", **about, "scores": [[*scores, 0.0]], "seconds": 0.0}
        if rung < len(trial["scores"]) or trial["state"] == "failed":
            yield {"do": "promote", **about}
    if trial["state"] == "failed":
        yield {"do": "fail", **about, "reason": trial["failure"]}
    elif trial["state"] == "pruned":
        yield {"do": "stop", **about}
