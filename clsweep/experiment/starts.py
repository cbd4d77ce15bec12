"""The `from` key of a table or a row: its cells start from the winner of a search, in this file or in a written one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from clsweep.errors import InputError
from clsweep.experiment.names import canonical_name
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import Overlay, Resolver
from clsweep.experiment.space import Search, Winners
from clsweep.experiment.table_layout import Layout
from clsweep.experiment.tables import Table, read_tables
from clsweep.experiment.tune_section import TunedCells
from clsweep.experiment.values import absolute, as_text, read_text
from clsweep.experiment.variants import Variant, label_of

if TYPE_CHECKING:
    from clsweep.experiment.file import ExperimentSpec

FROM_KEYS = ("file", "table", "row", "column")
_SUFFIXES = (".yaml", ".yml", ".json")
#: What a winner was tuned on, and a file that starts from it may replace.
_SETTING = ("dataset", "backbone", "scenario")
_CHOICES_SHOWN = 8


@dataclass(frozen=True, eq=False)
class _Start:
    #: Its table, row and column.
    labels: dict[str, str]
    layers: tuple[Overlay, ...]
    #: Where it was tested.
    columns: list[Variant]
    seeds: list[int]
    #: None if the layers already hold the winner's values.
    search: Search | None = None

    def with_winner(self, winners: Winners) -> tuple[Overlay, ...]:
        return (*self.layers, self.search.layer(winners.get(self.search, {}))) if self.search else self.layers


@dataclass(frozen=True)
class Follower:
    """A table that starts from winners of its own file, and so can be planned only once those are known."""

    #: As it would be if the defaults won.
    draft: Table
    searches: list[Search]
    table: Callable[[Winners], Table]


def has_start(layout: Layout) -> bool:
    return layout.block.get("from") is not None or any(row.value_of("from") is not None for row in layout.rows)


def follows_a_search(layout: Layout) -> bool:
    blocks = [layout.block] if layout.block.get("from") is not None else [row.own for row in layout.rows if row.own]
    return any(block.get("from") is not None and "file" not in _selection(block) for block in blocks)


@dataclass
class Starts:
    resolver: Resolver
    load: Callable[[Path], "ExperimentSpec"]
    #: Whether the file gives `seeds`, which then hold for a winner from another file.
    has_seeds: bool
    notes: list[str]
    files: list[Path] = field(default_factory=list)
    _own: list[_Start] = field(default_factory=list)

    def offer(self, search: Search | None, tuned: list[tuple[Table, TunedCells]]) -> None:
        """This file's searches."""
        columns: dict[Search, list[Variant]] = {search: search.across} if search else {}
        for table, cells in tuned:
            for column, cell in (each for row in cells for each in zip(table.layout.columns, row, strict=True)):
                if cell:
                    columns.setdefault(cell.search, []).append(column)
        plain = {"table": "search", "row": "", "column": ""}
        self._own = [_Start(s.labels or plain, s.cell, own, s.final_seeds, s) for s, own in columns.items()]

    def from_files(self, layout: Layout) -> Layout:
        return self._started(layout)[0]({}) if has_start(layout) else layout

    def follower(self, layout: Layout) -> Follower:
        if layout.is_tuned:
            cause = "a tuned table cannot start from a search of the same file."
            raise layout.block.place.error(f"{cause} Write the winners to a file, and name that in `from`.")
        started, searches = self._started(layout)

        def table(winners: Winners, notes: list[str]) -> Table:
            return read_tables([started(winners)], YamlMapping(layout.block.place), self.resolver, notes)[0]

        return Follower(table({}, self.notes), searches, lambda winners: table(winners, []))

    def _started(self, layout: Layout) -> tuple[Callable[[Winners], Layout], list[Search]]:
        block = layout.block
        shared = self._chosen(block, self._own) if block.get("from") is not None else []
        names = list(dict.fromkeys(each.labels["row"] for each in shared))
        if len(names) > 1 and not (block.get("rows") or block.get("grid")):
            layout = replace(layout, rows=[Variant(name, ()) for name in names])

        @cache
        def of_row(row: Variant) -> list[_Start]:
            if row.own and row.value_of("from") is not None:
                return self._chosen(row.own, shared or self._own)
            return [each for each in shared if each.labels["row"].lower() == _label(row)] or shared

        @cache
        def of_cell(row: Variant, column: Variant) -> _Start | None:
            offered = of_row(row)
            alike = [each for each in offered if len(offered) == 1 or _label(each.columns[0]) == _label(column)]
            if offered and len(alike) != 1:
                place = (row.own if row.own and "from" in row.own else block).places["from"]
                raise place.error(f"'{row.label or _label(row)}' needs one winner to start from. {_choices(offered)}")
            return alike[0] if alike else None

        if not block.get("columns"):
            layout = replace(layout, columns=_inherited_columns(layout, list(map(of_row, layout.rows))))
        used = list(dict.fromkeys(filter(None, (of_cell(*each) for each in product(layout.rows, layout.columns)))))
        searches = [each.search for each in used if each.search]
        if searches or not (self.has_seeds or layout.is_tuned):  # the seeds that no search has met
            layout = replace(layout, seeds=min((each.seeds for each in used), key=len))
        unpublished = layout.rewritten(published=None)

        def started(winners: Winners) -> Layout:
            layers: dict[_Start | None, tuple[Overlay, ...]] = {each: each.with_winner(winners) for each in used}
            return replace(unpublished, start=lambda row, column: layers.get(of_cell(row, column), ()))

        return started, searches

    def _chosen(self, block: YamlMapping, offered: list[_Start]) -> list[_Start]:
        wanted, place = _selection(block), block.places["from"]
        if file := wanted.pop("file", None):
            offered = self._of_file(Path(absolute(file, place)), place)
        if name := wanted.pop("name", None):
            is_table = any(each.labels["table"].lower() == name.lower() for each in offered)
            wanted["table" if is_table else "row"] = name
        chosen = [each for each in offered if all(each.labels[k].lower() == v.lower() for k, v in wanted.items())]
        if not chosen:
            hint = _choices(offered) if offered else "This file has no search. A file of winners ends in .yaml."
            raise place.error(f"there is no winner with the {', '.join(map(' '.join, wanted.items()))}. {hint}")
        return chosen

    def _of_file(self, path: Path, place: FilePosition) -> list[_Start]:
        try:
            other = self.load(path)
        except InputError as error:
            raise place.error(error) from None
        self.files += [path] if path not in self.files else []
        base = self._beneath_this_file(other.resolver.file, path)
        return [
            _Start(
                {"table": table.name, "row": heading.label, "column": ""},
                (base, table.layout.shared, row.layer),
                table.layout.columns,
                table.seeds,
            )
            for table in other.tables
            for heading, row in zip(table.rows, table.layout.rows, strict=True)
        ]

    def _beneath_this_file(self, theirs: Overlay, path: Path) -> Overlay:
        """A winner keeps its learner and its training. Of the rest, it gives what this file does not."""
        ours, given = self.resolver.file, {each.dotted: as_text(each.value) for each in theirs}
        for each in (each for each in ours if each.section not in _SETTING):
            note = f"{each.place.label}: {path.name} gives {each.dotted} another value. To change that, use `set`."
            if given.get(each.dotted, own := as_text(each.value)).lower() != own.lower() and note not in self.notes:
                self.notes.append(note)
        our_names, their_names = (
            {each.section: canonical_name(each.section, each.value, each.place) for each in own if each.key == "name"}
            for own in (ours, theirs)
        )
        replaced = {key for key in _SETTING if our_names.get(key, their_names.get(key)) != their_names.get(key)}
        # Ours are given again, since the winner's name may start their section afresh.
        again = {each.dotted: each for each in ours if each.section in _SETTING and each.section not in replaced}
        return (
            *(each for each in theirs if each.section not in replaced and each.dotted not in again),
            *again.values(),
        )


def _selection(block: YamlMapping) -> dict[str, str]:
    """A bare `name` may be a table's or a row's."""
    if not isinstance(block["from"], YamlMapping):
        if not (text := read_text(block, "from")):
            raise block.places["from"].error("`from` takes a tuned table, a row of one, or a file of winners.")
        return {"file" if text.lower().endswith(_SUFFIXES) else "name": text}
    keys = block["from"].only(FROM_KEYS)
    return {key: text for key in keys if (text := read_text(keys, key))}


def _inherited_columns(layout: Layout, by_row: list[list[_Start]]) -> list[Variant]:
    """Those in which the winners were tested, if all rows agree on them and the table sets none of their keys."""
    found = [[column for start in starts for column in start.columns] for starts in by_row if starts]
    varied = {each.dotted for column in found[0] for layer in column.layers for each in layer}
    own = {each.dotted for layer in (layout.shared, *(row.layer for row in layout.rows)) for each in layer}
    is_one_table = all(len({start.labels["row"] for start in starts}) <= 1 for starts in by_row)
    agree = all(columns == found[0] for columns in found)
    return found[0] if is_one_table and agree and varied.isdisjoint(own) else layout.columns


def _label(variant: Variant) -> str:
    """Enough to pair rows or columns, before any run is resolved."""
    swept = ", ".join(label_of(each.dotted, each.value) for each in variant.layer)
    return (swept if variant.label is None else variant.label).lower()


def _choices(starts: list[_Start]) -> str:
    spelt = ["{" + ", ".join(f"{key}: {label}" for key, label in each.labels.items() if label) + "}" for each in starts]
    return f"`from` can be {' or '.join(spelt[:_CHOICES_SHOWN])}{' and more' * (len(spelt) > _CHOICES_SHOWN)}."
