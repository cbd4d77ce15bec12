"""The keys that a user's learner adds, and the values that a tuned table tries for them unless told otherwise."""

import math
from typing import Any

from clsweep.experiment.effects import with_value
from clsweep.experiment.values import alternatives, bounds, words
from clsweep.learners.settings import LearnerSettings
from clsweep.runs.run import Run

#: Beside a single bound, a range reaches this factor from the starting value. Whole numbers tend to be sizes.
_REACH = {float: 10, int: 2}
#: A range whose ends lie this factor apart is drawn by its logarithm.
_WIDE = 100
#: The share of a range that is left out at a bound that the value must not reach.
_MARGIN = 0.001


def own_keys(learner: LearnerSettings) -> list[str]:
    """Dotted. A built-in key that only gets another default is not among them."""
    ours = (each for each in type(learner).__mro__ if each.__module__.partition(".")[0] == "clsweep")
    inherited = {key for each in ours if issubclass(each, LearnerSettings) for key in each.fields()}
    return [f"learner.{key}" for key in learner.fields() if key not in inherited]


def own_space(run: Run) -> dict[str, Any]:
    """Written as a search's `space` is."""
    space = {}
    for dotted in own_keys(run.learner):
        options = _options(run.learner, dotted.partition(".")[2])
        values = [v for each in options for v in ((each["low"], each["high"]) if isinstance(each, dict) else [each])]
        if len(values) > 1 and all(_aids(with_value(run, dotted, value)) == _aids(run) for value in values):
            space[dotted] = ["none" if each is None else each for each in options]
    return space


def _options(learner: LearnerSettings, key: str) -> list[Any]:
    owner = type(learner)
    kinds = alternatives(owner, key)
    options: list[Any] = [*words(owner, key), *([False, True] if bool in kinds else [])]
    kind = next((each for each in (float, int) if each in kinds), None)
    if kind and (limits := _range(kind, bounds(owner, key), learner.values()[key])):
        options.append(limits)
    return [*options, None] if options and type(None) in kinds else options


def _range(kind: type, limits: dict[str, float], start: Any) -> dict[str, Any] | None:
    low, high = limits.get("ge", limits.get("gt", -math.inf)), limits.get("le", limits.get("lt", math.inf))
    has_scale = isinstance(start, int | float) and start > 0
    is_open = math.isinf(high - low)
    if is_open and not (limits and has_scale):
        return None
    least, most = (max(low, start / _REACH[kind]), min(high, start * _REACH[kind])) if is_open else (low, high)
    if not is_open and least == 0 and has_scale and most >= _WIDE * start:
        least = start / _WIDE  # even draws would never come near the start
    is_log = least > 0 and (is_open or most >= _WIDE * least)
    margin = 1 if kind is int else _MARGIN * (least if is_log else most - least)
    least += margin * (least == limits.get("gt"))
    most -= max(margin, math.ulp(most)) * (most == limits.get("lt"))
    least, most = (math.ceil(least), math.floor(most)) if kind is int else (least, most)
    return {"low": least, "high": most, "log": is_log} if least < most else None


def _aids(run: Run) -> tuple[str | None, int]:
    """Tuning must not hand a row an oracle or a memory that the others lack."""
    return run.learner.test_time_help(run.scenario.task_aware), run.learner.own_memory(run.train)
