"""A search is read from the file's `search`, or from the `tune` of a row and of its table. The keys are the same."""

import math
from dataclasses import replace
from itertools import count, islice, product
from typing import Any

from clsweep.experiment.effects import has_effect, with_value
from clsweep.experiment.metric_keys import default_metrics, read_metrics
from clsweep.experiment.own_space import own_keys, own_space
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import Overlay, Resolver, dotted_keys, read_layer
from clsweep.experiment.space import SEARCH_KEYS, UNLIMITED_TRIALS, Search, SearchSettings, Space, walk
from clsweep.experiment.space_section import checked_space, read_space, unpinned
from clsweep.experiment.values import read_settings
from clsweep.experiment.variants import Variant, check_size, flattened, read_variants
from clsweep.runs.run import Run

_FIRST_FINAL_SEED = 1001


def read_search(block: YamlMapping, resolver: Resolver, seeds: list[int], notes: list[str]) -> Search:
    block = block.only(SEARCH_KEYS)
    settings, across = read_search_settings("search", block), read_across(block)
    check_size(most_runs(settings, len(seeds), len(across)), block.place)
    search = without_space(block, settings, (), across, [], resolver, seeds, notes)
    search = with_space(search, block, YamlMapping(block.place), (), notes)
    if not search.space:
        raise block.place.error(" ".join(["a search needs a `space` with at least one key that can vary.", *notes]))
    return search


def read_search_settings(section: str, block: YamlMapping, **defaults: Any) -> SearchSettings:
    has_budget = block.get("max_runs") is not None or block.get("max_gpu_hours") is not None
    return read_settings(
        SearchSettings, section, block, **defaults | ({"trials": UNLIMITED_TRIALS} if has_budget else {})
    )


def read_across(block: YamlMapping) -> list[Variant]:
    return read_variants(block.block("across")) or [Variant("", ())]


def most_runs(settings: SearchSettings, seeds: int, scenarios: int) -> int:
    """As far as the file tells: a budget in hours does not."""
    trials = 0 if settings.trials == UNLIMITED_TRIALS and not settings.max_runs else settings.trials
    trials = min(trials, math.ceil((settings.max_runs or trials * scenarios) / scenarios / settings.first_rung))
    return (trials * seeds + (min(settings.finalists, settings.trials) + 1) * settings.final_seeds) * scenarios


def fresh_seeds(wanted: int, used: list[int]) -> list[int]:
    return list(islice((seed for seed in count(_FIRST_FINAL_SEED) if seed not in used), wanted))


def without_space(
    block: YamlMapping,
    settings: SearchSettings,
    cell: tuple[Overlay, ...],
    across: list[Variant],
    metrics: list[str],
    resolver: Resolver,
    seeds: list[int],
    notes: list[str],
) -> Search:
    """How trials are scored. The objective defaults to the first of `metrics`, or else to that of the scenarios."""
    tuned_on = read_layer(block.block("on"))
    for each in tuned_on:
        if pin := resolver.pins(each.dotted, tuned_on):
            notes.append(f"{pin.place.label} gives {each.dotted} one value, so `on` does not change it.")
    notes += flattened(across, tuple(each for layer in cell for each in layer), resolver, "`across`")
    defaults = {(run := resolver.resolve(*cell, each.layer)).configuration: (each, run) for each in across}
    across, runs = [variant for variant, _ in defaults.values()], [run for _, run in defaults.values()]
    if settings.max_runs and settings.max_runs < (least := 2 * len(seeds) * len(across)):
        cause = f"max_runs must pay for the defaults and one other trial on every seed and scenario: {least} runs."
        raise block.places["max_runs"].error(cause)
    if block.get("halving") is not None and settings.halving > 1 and len(seeds) == settings.first_rung == 1:
        cause = "halving has no effect with one seed and no pause. Lower first_rung."
        notes.append(f"{block.places['halving'].label}: {cause}")
    return Search(
        settings,
        (),
        across,
        read_metrics(block, "objective", (metrics or default_metrics(*runs))[:1]),
        block.places.get("objective", block.place),
        resolver,
        fresh_seeds(settings.final_seeds, seeds),
        tuned_on,
        cell,
        written=frozenset(key for key in SEARCH_KEYS if block.get(key) is not None),
    )


def with_space(search: Search, block: YamlMapping, added: YamlMapping, fixed: Overlay, notes: list[str]) -> Search:
    """The block's `space`, or else the learner's. Keys that are `added` to that stay only where they have an effect.

    `fixed` is what tells a table's row or column from the others, and so keeps its value.
    """
    resolver, own, runs = search.resolver, dotted_keys(block.block("space")), search.runs({})
    written = YamlMapping(own.place) if block.get("space") is not None else _learners_space(runs[0], added)
    for key, value, place in (*added.entries(), *own.entries()):
        written.put(key, value, place)
    varied = tuple(each for variant in search.across for each in variant.layer)
    for dimension in walk(unpinned(read_space(own), resolver, (), [])):
        if any(each.dotted == dimension.key for each in varied):
            raise dimension.place.error(f"{dimension.key} is in both `space` and `across`.")
    space = tuple(each for each in read_space(written) if each.key in own or each.key in runs[0].settings())
    names = tuple(each for layer in search.cell for each in layer if each.is_naming)
    space = unpinned(space, resolver, names, notes, (*fixed, *(each for each in varied if each.key), *search.tuned_on))
    space = checked_space(space, resolver, [(*search.cell, each.layer, search.tuned_on) for each in search.across])
    kept = (each for each in space if each.key in own or any(_can_have_effect(run, each.key, space) for run in runs))
    search = replace(search, space=tuple(kept))
    for run, dimension in product(search.variants(), walk(tuple(each for each in search.space if each.key in own))):
        if dimension.key in run.settings():
            resolver.effects.record(run, dimension.key, dimension.place)
    return search


def _learners_space(run: Run, added: YamlMapping) -> YamlMapping:
    place = FilePosition(f"{added.place.label} (the default space of {run.learner.name})", added.place.folder)
    declared = {key.lower(): value for key, value in run.learner.default_space(run.scenario.task_aware).items()}
    every = declared | {key: own for key, own in own_space(run).items() if key not in declared}
    wanted = (key for key in every if has_effect(run, key) or key in own_keys(run.learner) or key in added)
    return YamlMapping(added.place, ((key, _as_written(every[key], place), place) for key in wanted))


def _can_have_effect(run: Run, dotted: str, space: Space) -> bool:
    """As the run is, or with another value of a key that is searched too."""
    if dotted not in run.settings():
        return False
    others = (
        with_value(run, each.key, option.ends[-1])
        for each in space
        for option in each.options
        if each.key in run.settings() and not each.is_name
    )
    return has_effect(run, dotted) or any(has_effect(other, dotted) for other in others)


def _as_written(value: Any, place: FilePosition) -> Any:
    if isinstance(value, dict):
        return YamlMapping(place, ((key, _as_written(item, place), place) for key, item in value.items()))
    return [_as_written(each, place) for each in value] if isinstance(value, list | tuple) else value
