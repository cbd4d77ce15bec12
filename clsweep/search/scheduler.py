"""Asynchronous successive halving (Li et al., 2020), in cohorts. It reads no clock and no store.

With a barrier it decides only while no trial is running. Nothing then depends on the slots, or on which job ends first.

Its whole state follows from its decisions, so a record of those resumes it. Each is a dictionary whose `do` is

propose    a new trial, with its `params`, begins the first rung. The store may have `stored` rungs of it, `free` or not
score      it has these `scores` at its rung: for each stream or for all, each objective and then the accuracy so far
fail       it has none, for this `reason`. A later `score` takes it back into the ranking
promote    it begins the next rung
stop       it goes no further, unless the challengers ahead of it all fail
used up    the space holds no further trial
finalists  these `trials` go to the test set
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice, takewhile
from typing import Any

import numpy as np

from clsweep.search.budget import Budget
from clsweep.search.ranking import at_the_end, best_first
from clsweep.search.rules import Rules
from clsweep.search.trials import Trial, pareto_front

Decision = dict[str, Any]
#: Given the trials that have a score or have failed, best first, those that have neither yet, and a count: new trials.
Propose = Callable[[list[Trial], list[Trial], int], list[Trial]]


class Scheduler:
    def __init__(self, rules: Rules) -> None:
        self.rules, self.budget = rules, Budget(rules)
        self.trials: list[Trial] = []
        self.finalists: list[int] | None = None
        #: By trial: the rung that it is on or last was on, and the seconds that its runs had taken by then.
        self.rung: list[int] = []
        self.seconds: list[float] = []
        #: How many trials were taken from the store, and how many of those the budget does not count.
        self.reused = self._free = 0
        self._is_used_up = False
        self._gains: list[dict[int, np.ndarray]] = [{} for _ in rules.rungs]
        #: By failed trial: its gains at the rungs that it had passed.
        self._withdrawn: dict[int, list[np.ndarray]] = {}
        self._orders: dict[int, list[int]] = {}
        self._running: list[set[int]] = [set() for _ in rules.rungs]
        self._paused: list[set[int]] = [set() for _ in rules.rungs]

    @property
    def trials_left(self) -> int:
        left = min(self.rules.trials + self._free - len(self.trials), self.budget.new_trials)
        return 0 if self._is_used_up else max(0, int(left))

    @property
    def running(self) -> list[int]:
        return sorted(number for own in self._running for number in own)

    def is_over(self, may_propose: bool = True) -> bool:
        return self._closed_rungs(may_propose) == len(self.rules.rungs) and not any(self._promotable(may_propose))

    def ask(self, free: int, slots: int, propose: Propose | None) -> list[Decision]:
        """Work for `free` of the `slots`, or a whole round. Without `propose`, no trial is added."""
        if not self.rules.barrier:
            decisions = self._fill(free, slots, propose)
        elif any(self._running):
            return []
        else:
            decisions = self._round(propose)
        return decisions + self._stop_the_hopeless(propose is not None) + self._conclude(propose is not None)

    def tell(
        self, number: int, scores: list[list[float | None]], seconds: float = 0.0, gpus: float = 1
    ) -> list[Decision]:
        return self.decide([{"do": "score", "trial": number, "scores": scores, "seconds": seconds, "gpus": gpus}])

    def fail(self, number: int, reason: str) -> list[Decision]:
        is_news = self.trials[number].failure != reason
        return self.decide([{"do": "fail", "trial": number, "reason": reason}] if is_news else [])

    def adopt(self, trials: list[Trial], are_free: bool, stored: int = 0) -> list[Decision]:
        return self.decide(
            {"do": "propose", "trial": each.number, "params": each.params, "sampled": each.sampled}
            | ({"free": True} if are_free else {})
            | ({"stored": stored} if stored else {})
            for each in trials
        )

    def ranked(self) -> list[Trial]:
        """Those that got furthest come first, since scores compare only within a rung."""
        numbers = (number for rung in reversed(range(len(self.rules.rungs))) for number in self._order(rung))
        return [self.trials[number] for number in dict.fromkeys(numbers)]

    def _apply(self, decision: Decision) -> None:
        if decision["do"] == "used up":
            self._is_used_up = True
            return
        if decision["do"] == "finalists":
            self.finalists, self._is_used_up = decision["trials"], decision["used_up"]
            return
        number = decision["trial"]
        if decision["do"] == "propose":
            self.trials.append(Trial(number, decision["params"], decision["sampled"]))
            self.rung.append(0)
            self.seconds.append(0.0)
            self._free += decision.get("free", False)
            self.reused += "free" in decision or "stored" in decision
        trial, rung = self.trials[number], self.rung[number]
        self._running[rung].discard(number)
        self._paused[rung].discard(number)
        if decision["do"] in ("propose", "promote"):
            trial.state, self.rung[number], self.finalists = "running", len(trial.scores), None
            self._running[len(trial.scores)].add(number)
        elif decision["do"] == "score":
            for earlier, gains_SO in enumerate(self._withdrawn.pop(number, ())):
                self._gains[earlier][number] = gains_SO
                self._orders.pop(earlier, None)
            trial.failure = self.finalists = None
            self._score(trial, np.array(decision["scores"], dtype=float))
            self.seconds[number] = decision["seconds"]
        elif decision["do"] == "stop":
            trial.state = "pruned"
        else:
            trial.state, trial.failure = "failed", decision["reason"]
            if number not in self._withdrawn:
                self._withdrawn[number] = [self._gains[earlier].pop(number) for earlier in range(rung)]
                self._orders.clear()

    def decide(self, decisions: Iterable[Decision]) -> list[Decision]:
        """Also replays a record."""
        made = list(decisions)
        for decision in made:
            self._apply(decision)
            self.budget.record(decision)
        return made

    def _score(self, trial: Trial, scores_SO: np.ndarray) -> None:
        rung, signs = self.rung[trial.number], np.array([*self.rules.signs, 1])
        gains_SO = signs * scores_SO
        expected_SO = at_the_end(gains_SO, self.rules.rungs[rung].share, self.rules.running_means)
        self._gains[rung][trial.number] = np.broadcast_to(expected_SO, (self.rules.streams(rung), len(signs)))
        self._orders.pop(rung, None)
        trial.scores.append((signs * (np.min if self.rules.worst else np.mean)(gains_SO, axis=0))[:-1].tolist())
        trial.state = "complete" if rung + 1 == len(self.rules.rungs) else "paused"
        if trial.state == "paused":
            self._paused[rung].add(trial.number)

    def _order(self, rung: int) -> list[int]:
        if rung not in self._orders:
            numbers, self._orders[rung] = sorted(self._gains[rung]), []
            if numbers:
                data_sets = list(islice(cycle(self.rules.data_sets), self.rules.streams(rung)))
                gains_TSO = np.array([self._gains[rung][number] for number in numbers])
                self._orders[rung] = np.array(numbers)[best_first(gains_TSO, data_sets, self.rules.worst)].tolist()
        return self._orders[rung]

    def _tied_for_the_lead(self, rung: int) -> list[int]:
        """A pause that cannot tell the leaders apart must not choose among them: their keys may only act later."""
        order, gains = self._order(rung) if self.rules.rungs[rung].share < 1 else [], self._gains[rung]
        tied = list(takewhile(lambda number: gains[number].tobytes() == gains[order[0]].tobytes(), order))
        return tied if len(tied) > 1 else []

    def _closed_rungs(self, may_propose: bool) -> int:
        """How many of the first rungs will get no more scores."""
        if may_propose and self.trials_left:
            return 0
        busy = (rung for rung, own in enumerate(self._running) if own or (rung and self._paused[rung - 1]))
        return next(busy, len(self._running))

    def _promotable(self, may_propose: bool) -> list[list[int]]:
        """By rung: the defaults, the best share of the scored, and all that tie for the lead.

        Once all have been scored that share is rounded up, and holds a challenger even if the defaults lead.
        """
        closed, promotable = self._closed_rungs(may_propose), []
        for rung, paused in enumerate(self._paused):
            order = self._order(rung) if paused else []
            quota = (math.ceil if rung < closed else math.floor)(len(order) / self.rules.halving)
            best = [0, *order[:quota], *(_best_challenger(order) if rung < closed else ())]
            best += self._tied_for_the_lead(rung) if paused else []
            promotable.append([number for number in dict.fromkeys(best) if number in paused])
        for number in _best_challenger(trial.number for trial in self.ranked()) if closed == len(promotable) else ():
            if self.trials[number].state == "pruned":  # those that went on have failed
                promotable[self.rung[number]].append(number)
        return [list(filter(self.budget.allows_promotion, numbers)) for numbers in promotable]

    def _fill(self, free: int, slots: int, propose: Propose | None) -> list[Decision]:
        """Promotions, then new trials: full cohorts of them, unless the budget would then not fill the slots."""
        decisions: list[Decision] = []
        filling = math.ceil((len(self.trials) + self.trials_left) * self.rules.cohorts(0) / max(1, slots))
        while free > 0:
            if promoted := self._promote(propose is not None):
                decisions += promoted
                free -= self.rules.cohorts(self.rung[promoted[0]["trial"]])
            elif propose and self.trials_left:
                decisions += self._new_trials(propose, min(self.rules.batch, filling))
                free -= self.rules.cohorts(0) if not self._is_used_up else 0
            else:
                break
        return decisions

    def _round(self, propose: Propose | None) -> list[Decision]:
        """One batch of new trials, and every promotion that is due."""
        decisions = self._new_trials(propose, self.rules.batch) if propose and self.trials_left else []
        while promoted := self._promote(propose is not None):
            decisions += promoted
        return decisions

    def _promote(self, may_propose: bool) -> list[Decision]:
        """A cohort from the highest rung that has any to promote."""
        numbers = next(filter(None, reversed(self._promotable(may_propose))), [])
        affordable = filter(self.budget.allows_promotion, numbers[: self.rules.batch])  # each after the one before
        return [each for number in affordable for each in self.decide([{"do": "promote", "trial": number}])]

    def _new_trials(self, propose: Propose, most: int) -> list[Decision]:
        count, failed = min(most, self.trials_left), [trial for trial in self.trials if trial.state == "failed"]
        for trial in self.trials:
            trial.places = []
        for rung in range(len(self.rules.rungs)):
            first_places: dict[bytes, int] = {}
            for place, number in enumerate(self._order(rung)):
                self.trials[number].places.append(first_places.setdefault(self._gains[rung][number].tobytes(), place))
        new = propose([*self.ranked(), *failed], [self.trials[number] for number in sorted(self._running[0])], count)
        return self.adopt(new, are_free=False) + self.decide([{"do": "used up"}] if len(new) < count else [])

    def _stop_the_hopeless(self, may_propose: bool) -> list[Decision]:
        """Those outside the best share of all that their rung will ever hold, and those beyond the budget."""
        decisions: list[Decision] = []
        expected = len(self.trials) + (self.trials_left if may_propose else 0)
        for rung, paused in enumerate(self._paused):
            order = self._order(rung) if paused else []
            is_closed = rung < self._closed_rungs(may_propose)
            most = len(order) if is_closed else max(expected, len(order) + len(self._running[rung]))
            spared = {0, *_best_challenger(order), *(self._tied_for_the_lead(rung) if paused else ())}
            hopeless = [n for n in order[math.ceil(most / self.rules.halving) :] if n in paused and n not in spared]
            hopeless += [n for n in order if is_closed and n in paused and not self.budget.allows_promotion(n)]
            decisions += self.decide({"do": "stop", "trial": number} for number in dict.fromkeys(hopeless))
            expected = math.ceil(expected / self.rules.halving)
        return decisions

    def _conclude(self, may_propose: bool) -> list[Decision]:
        if not self.is_over(may_propose):
            return []
        best = [trial.number for trial in self.ranked()]
        if len(self.rules.signs) > 1:  # among the Pareto front's, the first objective decides
            best = _front_first(best, self.trials, self.rules.signs)
        if self.finalists is not None and len(self.finalists) == len(best[: self.rules.finalists]):  # nothing is new
            return []
        return self.decide([{"do": "finalists", "trials": best[: self.rules.finalists], "used_up": self._is_used_up}])


def _best_challenger(order: Iterable[int]) -> list[int]:
    """The first that is not the defaults, if there is one."""
    return list(islice(filter(None, order), 1))


def _front_first(numbers: list[int], trials: list[Trial], signs: Sequence[int]) -> list[int]:
    front = sorted(pareto_front(trials, signs), key=lambda trial: (-signs[0] * trial.scores[-1][0], trial.number))
    return list(dict.fromkeys([*(trial.number for trial in front), *numbers]))
