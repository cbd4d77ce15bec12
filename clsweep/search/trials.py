"""A trial: one combination of values, and what became of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from clsweep.metrics import sign_of
from clsweep.search.ranking import fronts

TrialState = Literal["running", "paused", "complete", "pruned", "failed"]


@dataclass
class Trial:
    number: int
    #: Dotted key → value.
    params: dict[str, Any]
    #: What Optuna needs to take the trial back: its own `params`, and their `distributions`.
    sampled: dict[str, Any] = field(default_factory=dict)
    state: TrialState = "running"
    #: For each rung that it has climbed, its score on each objective.
    scores: list[list[float]] = field(default_factory=list)
    failure: str | None = None
    #: For each of those rungs, how many trials were ahead of it there when the sampler was last asked.
    places: list[int] = field(default_factory=list, compare=False, repr=False)

    @property
    def final_params(self) -> dict[str, Any]:
        """For its runs on the test set. Trial 0's values are only those that the defaults had while tuning."""
        return self.params if self.number else {}

    @property
    def values(self) -> list[float] | None:
        """None if it has no score. Early in a stream an objective may have no value yet."""
        is_scored = self.scores and self.state != "failed" and not any(map(math.isnan, self.scores[-1]))
        return self.scores[-1] if is_scored else None


def signs(objectives: list[str]) -> list[int]:
    """Multiplying by these makes higher better."""
    return list(map(sign_of, objectives))


def pareto_front(trials: list[Trial], directions: Sequence[int]) -> list[Trial]:
    complete = [trial for trial in trials if trial.state == "complete"]
    gains_TO = np.array([trial.scores[-1] for trial in complete]).reshape(-1, len(directions)) * directions
    return [trial for trial, front in zip(complete, fronts(gains_TO), strict=True) if front == 0]
