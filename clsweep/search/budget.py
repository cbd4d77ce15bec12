"""What a search has spent on validation runs, and what it can still afford. It follows from the decisions alone.

Training is counted in runs' worth when it begins. GPU-hours are known only afterwards, so a limit on those is
converted at the rate that the search has measured so far.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from clsweep.search.rules import Rules

#: The defaults and one other trial are trained to their end whatever that costs, or there would be no contest.
FEWEST_TRIALS = 2
#: Trials that fail are not timed. If this many have, a budget in hours would never end the search.
_MOST_UNTIMED = 32
_ROUNDING = 1e-9


@dataclass
class _Account:
    #: How many rungs the trial has begun, and how many of the first cost it nothing.
    begun: int = 0
    free: int = 0
    seconds: float = 0.0
    has_failed: bool = False


class Budget:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        #: In runs' worth, with what is still running.
        self.runs = 0.0
        #: Of the training that has been scored. An hour of a worker without a GPU counts as one.
        self.gpu_hours = 0.0
        self._scored_runs = 0.0
        self._accounts: list[_Account] = []
        self._running: set[int] = set()
        totals = [rules.training(passed) for passed in range(len(rules.rungs) + 1)]
        self._costs = [after - before for before, after in pairwise(totals)]

    def record(self, decision: dict[str, Any]) -> None:
        action, number = decision["do"], decision.get("trial", 0)
        if action == "propose":
            self._accounts.append(_Account(free=decision.get("stored", 1) if decision.get("free") else 0))
        if action in ("propose", "promote"):
            account = self._accounts[number]
            self.runs += self._price(account, account.begun)
            account.begun += 1
            self._running.add(number)
        elif action in ("score", "fail", "stop"):
            account = self._accounts[number]
            account.has_failed = action == "fail"
            self._running.discard(number)
            if action == "score":
                self._measure(account, decision["seconds"], decision.get("gpus", 1))

    @property
    def most_runs(self) -> float:
        """The limits in runs' worth. One in GPU-hours is left out until some training has been timed."""
        if not self.gpu_hours:
            return self._rules.max_runs
        return min(self._rules.max_runs, self._scored_runs * self._rules.max_gpu_hours / self.gpu_hours)

    @property
    def new_trials(self) -> float:
        """How many it can pay for with their share of promotions, and still take a late leader to the end."""
        fewest = max(0, FEWEST_TRIALS - len(self._accounts))
        if self._rules.max_gpu_hours < math.inf and not self.gpu_hours:  # a few first, to be timed
            return fewest if self._running or self.runs >= _MOST_UNTIMED * self._costs[0] else FEWEST_TRIALS
        if self.most_runs == math.inf:
            return math.inf
        owed = self._rest(self._accounts[0] if self._accounts else _Account()) + self._rest(_Account(begun=1))
        owed += sum(self._expected(self._accounts[number].begun) for number in self._running if number)
        each = self._costs[0] + self._expected(1)
        return max(fewest, math.floor((self.most_runs - self.runs - owed) / each + _ROUNDING))

    def allows_promotion(self, number: int) -> bool:
        """Enough must be left to finish the defaults, and the other trial that is furthest."""
        account = self._accounts[number]
        price = self._price(account, account.begun)
        if self.most_runs == math.inf or number == 0 or not price:
            return True
        least = min(self._rest(each) for each in self._accounts[1:] if not each.has_failed)
        owed = self._rest(self._accounts[0]) + min(least, self._rest(account) - price)
        return self._rest(account) <= least or self.runs + price + owed <= self.most_runs + _ROUNDING

    def _measure(self, account: _Account, seconds: float, gpus: float) -> None:
        if price := self._price(account, account.begun - 1):
            self._scored_runs += price
            self.gpu_hours += max(0.0, seconds - account.seconds) * gpus / 3600
        account.seconds = seconds

    def _price(self, account: _Account, rung: int) -> float:
        return self._costs[rung] if rung >= account.free else 0.0

    def _rest(self, account: _Account) -> float:
        """What it takes to finish the trial."""
        return 0.0 if account.has_failed else sum(self._costs[max(account.begun, account.free) :])

    def _expected(self, begun: int) -> float:
        """The mean cost of a trial's further promotions."""
        return sum(cost / self._rules.halving**steps for steps, cost in enumerate(self._costs[begun:], 1))
