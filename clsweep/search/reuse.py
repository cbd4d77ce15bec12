"""The trials that a new search takes over, because the store has their scores.

searches/ID/family.json   equal for searches that differ in little but their space
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from clsweep.experiment.resolver import Contradiction
from clsweep.search.decisions import read_proposals
from clsweep.search.state import SearchState
from clsweep.search.trials import Trial
from clsweep.settings import digest

#: A row that is compared with others pays for what it takes over, and keeps the rest of its budget for new trials.
_MOST_OF_A_BUDGET = 0.5


class StoredTrial(NamedTuple):
    trial: Trial
    #: How many of its first rungs the store has, and the seconds that those took.
    rungs: int
    seconds: float


def record_family(state: SearchState) -> None:
    if state.search.space and state.store.read(path := f"{state.folder}/family.json") is None:
        state.store.write(path, {"family": _family(state)})


def is_free(state: SearchState) -> bool:
    return state.settings.warm_start is True or not state.search.has_rivals


def stored_trials(state: SearchState) -> list[StoredTrial]:
    """Apart from the defaults. A score on the test set is never among them."""
    if state.settings.warm_start is True:
        candidates = _of_any_run(state)
    elif state.settings.warm_start == "auto" and not state.rules.barrier:  # rounds must not depend on the store
        candidates = _of_the_family(state)
    else:
        return []
    found = _scored(state, candidates) if state.search.space else iter(())
    return list(found if is_free(state) else _within_budget(state, found))


def _family(state: SearchState) -> str:
    """Another sampler or `sampler_seed` is meant as an independent search, and so is of another family."""
    run = state.plan.bind(state.search.runs({})[0], state.streams[0][0])
    settings = state.search.settings.effective() | {"warm_start": None}
    return digest([settings, run.seed, run.data_fingerprint, run.learner.name])


def _of_any_run(state: SearchState) -> Iterator[dict[str, Any]]:
    results, wanted = state.results, (state.streams[0][0], state.settings.validation)
    done = results.results(sorted(results.outcomes().done))
    for record in [*done.values(), *filter(None, map(results.paused, sorted(results.started())))]:
        if (record["seed"], record["validation"]) == wanted:
            yield record["settings"]


def _of_the_family(state: SearchState) -> Iterator[dict[str, Any]]:
    """In the order in which they were proposed, so that taking only the first is no choice by score."""
    paths = {name: f"searches/{name}/family.json" for name in sorted(state.store.names("searches"))}
    records, family = state.store.read_valid(paths.values()), _family(state)
    # Earlier releases recorded no family.
    related = (name for name, path in paths.items() if records.get(path, {}).get("family", family) == family)
    trials = [each for name in related for each in enumerate(read_proposals(state.store, name))]
    defaults = state.search.runs({})[0].settings()
    yield from (defaults | params for _, params in sorted(trials, key=lambda each: each[0]))


def _scored(state: SearchState, candidates: Iterable[dict[str, Any]]) -> Iterator[StoredTrial]:
    """Those of these settings that lie in the space, and whose first rung costs nothing."""
    if not (candidates := list(candidates)):
        return
    from clsweep.search.sampler import trial_with  # Optuna is slow to import

    results = state.results
    known = {*results.outcomes().done, *results.started()}
    seen = {state.validation_runs(Trial(0, {}), 0)[0].key}

    def seconds_until(trial: Trial, rung: int) -> float | None:
        runs, share = state.validation_runs(trial, rung), state.rules.rungs[rung].share
        found = [results.progress(run.key, share) if run.key in known else None for run in runs]
        return None if None in found else sum(each.seconds for each in found if each)

    for settings in candidates:
        with suppress(Contradiction):
            trial = trial_with(state.search, settings)
            if (key := state.validation_runs(trial, 0)[0].key) not in seen:
                seen.add(key)
                by_rung = (seconds_until(trial, rung) for rung in range(len(state.rules.rungs)))
                if passed := list(takewhile(lambda seconds: seconds is not None, by_rung)):
                    yield StoredTrial(trial, len(passed), passed[-1] or 0.0)


def _within_budget(state: SearchState, found: Iterable[StoredTrial]) -> Iterator[StoredTrial]:
    rules, gpus, runs, hours = state.rules, state.plan.experiment.resources.gpus_per_job, 0.0, 0.0
    for count, each in enumerate(found, 1):
        runs, hours = runs + rules.training(each.rungs), hours + each.seconds * gpus / 3600
        if max(count / rules.trials, runs / rules.max_runs, hours / rules.max_gpu_hours) > _MOST_OF_A_BUDGET:
            return
        yield each
