"""A `space` is read and checked, so that no mistake waits for the trial that meets it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from clsweep.errors import suggest
from clsweep.experiment.names import canonical_name
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import Assignment, Overlay, Resolver, assignment, dotted_keys
from clsweep.experiment.space import Dimension, Option, RangeSettings, Space, nested_keys
from clsweep.experiment.values import alternatives, as_list, read_settings
from clsweep.experiment.variants import check_size
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings


def read_space(block: YamlMapping) -> Space:
    space = []
    for written, value, place in dotted_keys(block).entries():
        if value is None:
            continue
        key = assignment(written, None, place).dotted
        if isinstance(value, YamlMapping) and all(isinstance(each, YamlMapping | None) for each in value.values()):
            options = [Option(choice, read_space(value.block(choice))) for choice in value]
        else:
            options = [Option(_read_range(each) if isinstance(each, YamlMapping) else each) for each in as_list(value)]
        if not options:
            raise place.error(f"{key} has no values.")
        space.append(Dimension(key, tuple(options), place))
    _check_nesting(space)
    # Names come first: they decide which other keys there are. A range that another key bounds comes last.
    return tuple(sorted(space, key=lambda dimension: (not dimension.is_name, dimension.is_bounded)))


def _check_nesting(space: list[Dimension]) -> None:
    """Of two places that one trial can meet, the inner one gives the key. Side by side, neither would be right."""
    parents: dict[str, Dimension] = {}
    for dimension in space:
        for key in sorted(nested_keys((dimension,))):
            if key == dimension.key:
                raise dimension.place.error(f"{key} is nested under itself.")
            if (other := parents.setdefault(key, dimension)) is not dimension:
                cause = f"{key} is nested under both {other.key} and {dimension.key}, so a trial could get two values."
                raise dimension.place.error(f"{cause} Nest one of those under the other.")


def _read_range(block: YamlMapping) -> RangeSettings:
    block = block.only(RangeSettings.fields())
    limits = read_settings(RangeSettings, "range", block)
    if None in (block.get("low"), block.get("high")) or limits.low >= limits.high:
        raise block.place.error("a range needs `low` and `high`, with low below high.")
    if limits.log and (limits.low <= 0 or limits.step is not None):
        raise block.place.error("a log range needs low above 0, and takes no step.")
    if limits.step is not None and limits.low + limits.step > limits.high + limits.step * 1e-9:
        raise block.place.error("the step is longer than the range.")
    return replace(limits, at_most=assignment(limits.at_most, None, block.place).dotted) if limits.at_most else limits


def unpinned(space: Space, resolver: Resolver, names: Overlay, notes: list[str], own: Overlay = ()) -> Space:
    """Less the keys that have one value, at any depth. What is searched only with that value stays.

    An override gives a key one value, and so does `own`, which is what a tuned cell sets itself.
    """
    kept, lifted, fixed = list[Dimension](), dict[str, Dimension](), {each.dotted: each for each in own}
    for dimension in space:
        key, pin = dimension.key, resolver.pins(dimension.key, names)
        if pin is None and key not in fixed:
            options = (replace(o, nested=unpinned(o.nested, resolver, names, notes, own)) for o in dimension.options)
            kept.append(replace(dimension, options=tuple(options)))
            continue
        if pin and key not in fixed:
            cause = f"{pin.place.label} gives {key} one value, so it is not searched."
            notes.append(f"{cause} Leave that override out to search it.")
        if (given := pin if pin and pin.dotted == key else fixed.get(key)) is None:  # its section has begun afresh
            continue
        chosen = _spelling(given, given.value, given.place)
        nested = next((o.nested for o in dimension.options if _spelling(given, o.value, dimension.place) == chosen), ())
        if key in fixed or not dimension.is_name:
            kept += (inner := unpinned(nested, resolver, names, notes, own))
            lifted |= {each.key: each for each in inner}
            continue
        # Trials must still give the name, or the override would start their section afresh.
        names = (*names, given)
        beside = (each for each in space if not each.is_name and each.key not in fixed)
        if nested or any(each.key.startswith(f"{given.section}.") for each in beside):
            kept.append(replace(dimension, options=(Option(chosen, unpinned(nested, resolver, names, notes, own)),)))
    # A key that was nested still takes the place of the same key further out.
    return tuple(sorted((each for each in kept if lifted.get(each.key, each) is each), key=lambda d: not d.is_name))


def _spelling(key: Assignment, value: Any, place: FilePosition) -> str:
    if key.is_naming:
        return canonical_name(key.section, value, place)
    with suppress(ValueError):  # 1e-3 is 0.001
        return str(float(str(value)))
    return str(value).lower()


def checked_space(space: Space, resolver: Resolver, cells: list[tuple[Overlay, ...]]) -> Space:
    """Each value is tried in every cell, which is a scenario with a choice of names, and gets its usual spelling."""
    result = []
    for dimension in space:
        options, named = {}, []
        for option in dimension.options:
            value = _checked_value(dimension, option, resolver, cells)
            naming = assignment(dimension.key, value, dimension.place)
            own = [(*cell, (naming,)) for cell in cells] if dimension.is_name else cells
            for inner in option.nested if dimension.is_name else ():  # written under a name, so one of its keys
                resolver.section(naming.section, (naming, assignment(inner.key, None, inner.place)))
            options[repr(value)] = Option(value, checked_space(option.nested, resolver, own))
            named += own if dimension.is_name else []
        cells = named or cells
        check_size(len(cells), dimension.place)
        result.append(replace(dimension, options=tuple(options.values())))
    return tuple(result)


def _checked_value(dimension: Dimension, option: Option, resolver: Resolver, cells: list[tuple[Overlay, ...]]) -> Any:
    section, _, key = dimension.key.partition(".")
    written = spelt = option.value
    is_range = isinstance(written, RangeSettings)
    if is_range and dimension.is_prepared:
        raise dimension.place.error(f"{dimension.key} takes a list of choices, not a range.")
    for value in option.ends:
        layer = (assignment(dimension.key, value, dimension.place, is_swept=True),)
        for cell in cells:
            own = resolver.section(section, *cell, layer, overridden=False)
            if is_range and key in own.owner.fields():
                _check_range(dimension, written, own.owner)
                _check_bound(dimension, written, resolver, cell)
            elif not is_range:
                spelt = own.values.get(key, spelt)
    if isinstance(spelt, tuple | SampleOrder):
        raise dimension.place.error(f"{dimension.key} takes no list or file in a `space`. Put those under `across`.")
    # None would restore the default, and an absolute path would tie the search to one folder.
    return written if spelt is None or (isinstance(spelt, str) and Path(spelt).is_absolute()) else spelt


def _check_range(dimension: Dimension, limits: RangeSettings, owner: type[Settings]) -> None:
    kinds = alternatives(owner, dimension.key.partition(".")[2])
    if int not in kinds and float not in kinds:
        raise dimension.place.error(f"{dimension.key} is not a number, so it takes a list of choices, not a range.")
    if float not in kinds and (limits.step or 1) % 1:
        raise dimension.place.error(f"{dimension.key} is a whole number, so its step must be one too.")


def _check_bound(dimension: Dimension, limits: RangeSettings, resolver: Resolver, cell: tuple[Overlay, ...]) -> None:
    if limits.at_most is not None:
        section, _, key = limits.at_most.partition(".")
        owner = resolver.section(section, *cell, overridden=False).owner
        if key not in owner.fields() or not {int, float} & set(alternatives(owner, key)):
            hint = suggest(key, owner.fields()) if key not in owner.fields() else ""
            raise dimension.place.error(f"at_most must name a key that holds a number, not {limits.at_most}. {hint}")
