"""Searches that a4b0bcc began. Each keeps its folder, its rungs and TPE, so it goes on as it would have.

Its id is the hash of the same things as today's, less the revision, but it had other defaults.
"""

from dataclasses import replace

from clsweep.experiment.space import Search, SearchSettings
from clsweep.search.rules import Rules, Rung, between_tasks, seed_counts

_FIRST_RUNG, _LAST_PAUSE = 0.2, 0.7


def settings_of(search: Search) -> SearchSettings:
    """What its file then meant."""
    settings = search.settings
    first_rung = settings.first_rung if "first_rung" in search.written else _FIRST_RUNG
    return replace(settings, first_rung=first_rung, warm_start=settings.warm_start is True)


def with_tpe(settings: SearchSettings) -> SearchSettings:
    return replace(settings, sampler="tpe") if settings.sampler == "auto" else settings


def rules_of(today: Rules, settings: SearchSettings, seeds: int, tasks: int | None) -> Rules:
    """Every rung had all the scenarios, and ranked trials by their objective so far."""
    shares, share, scenarios = list[float](), settings.first_rung, len(today.data_sets)
    while settings.halving > 1 and share < 1 and (share <= _LAST_PAUSE or not shares):
        shares.append(share)
        share *= settings.halving
    paused = [Rung(at, scenarios) for at in between_tasks(shares, tasks)]
    whole = [Rung(1.0, count * scenarios) for count in seed_counts(seeds, settings.halving)]
    return replace(today, rungs=[*paused, *whole], running_means=())
