"""Rows, columns and scenarios: named sets of overrides, or lists of values for their product."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from clsweep.errors import InputError
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import (
    Assignment,
    Overlay,
    Resolver,
    assignment,
    dotted_keys,
    is_run_key,
    read_layer,
)
from clsweep.experiment.values import as_list, as_text, checked
from clsweep.plugins.code import is_file
from clsweep.runs.run import SECTIONS, Run
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings
from clsweep.store.files import redact

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Heading:
    """A row or a column."""

    label: str
    #: For one made from lists of values: its value of each swept key.
    swept: dict[str, Any]


@dataclass(frozen=True)
class Variant:
    """A named set of overrides, or one combination of swept values."""

    label: str | None
    layer: Overlay
    #: Its keys that are not a run's, if it has any.
    own: YamlMapping | None = field(default=None, compare=False)
    #: For a column of a tuned table: which of the scenarios under `across` it shows.
    scenario: "Variant | None" = None

    @property
    def layers(self) -> tuple[Overlay, ...]:
        return (self.layer, self.scenario.layer) if self.scenario else (self.layer,)

    def value_of(self, key: str) -> Any:
        """The value of a key that is not a run's, or None."""
        return self.own.get(key) if self.own else None

    def heading(self, run: Run) -> Heading:
        if self.scenario:
            outer, inner = replace(self, scenario=None).heading(run), self.scenario.heading(run)
            return Heading(", ".join(filter(None, [outer.label, inner.label])), outer.swept | inner.swept)
        if self.label is not None:
            return Heading(self.label, {})
        swept, told = {}, []
        named = {each.section for each in self.layer if each.is_naming}
        for each in self.layer:
            values = getattr(run, each.section).values()  # the label tells what is run, which an override may change
            value = values.get(each.key, each.value)
            if isinstance(value, tuple | SampleOrder):
                written = each.value
                if isinstance(written, YamlMapping) and not any(isinstance(part, list) for part in written.values()):
                    written = " ".join(map(str, written.values()))
                is_its_file = isinstance(written, str) and _gives(each, type(getattr(run, each.section)), value)
                value = written if is_its_file else as_text(value)
            swept[each.dotted] = redact(getattr(value, "written", value)) if isinstance(value, str) else value
            if each.key in values or each.section not in named:
                told.append(label_of(each.dotted, swept[each.dotted]))
        return Heading(", ".join(told), swept)


def label_of(dotted: str, value: Any) -> str:
    key, text = dotted.partition(".")[2], as_text(value)
    if key != "name":
        return f"{key}={text}"
    return text.rpartition(":")[2] if is_file(text) else text


def _gives(written: Assignment, owner: type[Settings], value: Any) -> bool:
    """Whether this is where the value came from, and no override."""
    with suppress(InputError):
        return bool(checked(owner, written.dotted, written.value, written.place) == value)
    return False


def check_size(runs: int, place: FilePosition) -> None:
    if runs > MAX_RUNS:
        raise place.error(f"this makes {runs:,} runs, and a plan holds at most {MAX_RUNS:,}.")


def read_variants(block: YamlMapping, own_keys: Collection[str] = ()) -> list[Variant]:
    """Named mappings of overrides; or keys with lists of values, for their product."""
    if all(_is_named(key, value) for key, value in block.items()):
        return named_variants(block, own_keys)
    lists = [(key, as_list(values), place) for key, values, place in dotted_keys(block).entries() if values is not None]
    for key, values, place in lists:
        if not values:
            raise place.error(f"{key} has no values.")
    check_size(math.prod(len(values) for _, values, _ in lists), block.place)
    axes = [[assignment(key, value, place, is_swept=True) for value in values] for key, values, place in lists]
    return [Variant(None, layer) for layer in product(*axes)] if axes else []


def _is_named(key: str, value: Any) -> bool:
    """`Small: {train.buffer: 500}` is a name; `train: {buffer: [0, 500]}` is not."""
    if isinstance(value, YamlMapping):
        return key.lower() not in SECTIONS or all(map(is_run_key, value))
    return value is None and not is_run_key(key)


def named_variants(block: YamlMapping, own_keys: Collection[str]) -> list[Variant]:
    for label, value, place in block.entries():
        if is_run_key(label) and not isinstance(value, YamlMapping | None):
            raise place.error(f"a row is a name with its overrides. Put {label} and its values under `grid`.")
    return [_named_variant(label, block.block(label), own_keys) for label in block]


def _named_variant(label: str, block: YamlMapping, own_keys: Collection[str]) -> Variant:
    of_a_run, own = (YamlMapping(block.place, is_merged=block.is_merged) for _ in range(2))
    for key, value, place in block.entries():
        (own if key.lower() in own_keys else of_a_run).add(key, value, place)
    return Variant(label, read_layer(of_a_run), own.lowered() or None)


def flattened(variants: list[Variant], shared: Overlay, resolver: Resolver, varier: str) -> list[str]:
    """Notes on the keys that these would vary, and that an override gives one value."""
    swept = {(each.dotted, tuple(n for n in v.layer if n.is_naming)): None for v in variants for each in v.layer}
    pinned = {dotted: pin for dotted, names in swept if (pin := resolver.pins(dotted, (*shared, *names)))}
    return [
        f"{pin.place.label} gives {dotted} one value, which {varier} would vary."
        " Leave that override out to compare the values."
        for dotted, pin in pinned.items()
    ]
