"""Every setting of a table's runs, each said once: for all of them, for a column, for a row or for one cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from clsweep.experiment.effects import has_effect
from clsweep.report.comparison import by_column, paper_title
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.phrases import joined
from clsweep.report.scores import ScoredTable
from clsweep.report.words import key_words, value_words
from clsweep.runs.run import SECTIONS, Run
from clsweep.scenarios.samples import SampleOrder
from clsweep.store.files import redact

_TUNED = "*"
_NO_HYPERPARAMETERS = ("dataset.source", "train.linear_probe", "train.measure_cost")
_NAMES = {"learner.name": "method", "scenario.first_task": "classes in the first task"}
#: Values that only say that a key is not used.
_UNUSED = {"scenario.first_task": 0}
#: A row and a column. None stands for all of them.
_Scope = tuple[int | None, int | None]
#: By row and column, the value of one key in each cell that reads it. None is a value not worth printing.
_Values = dict[tuple[int, int], str | None]


def hyperparameter_grid(table: ScoredTable, for_paper: bool = False) -> TextTable:
    by_key: dict[str, _Values] = defaultdict(dict)
    for r, c in table.places():
        tuning = table.tunings[r][c] if table.tunings else None
        searched = tuning.search_state.search.keys if tuning else []
        for key, text in _settings(table.runs[r][c][0], searched):
            is_tuned = tuning and key in searched
            by_key[key][r, c] = (
                (f"{text}{_TUNED}" if tuning and tuning.winner else "not tuned yet") if is_tuned else text
            )
    found: dict[_Scope, dict[str, str]] = defaultdict(dict)
    compares_methods = len(set(by_key["learner.name"].values())) > 1
    for key in sorted(by_key, key=lambda key: SECTIONS.index(key.partition(".")[0])):
        for scope, text in _scopes(table, key, by_key[key], compares_methods).items():
            if text is not None and not _is_in_name(table, scope, key, text):
                found[scope][key] = text
    words = _words(by_key)
    scopes = sorted(found, key=lambda scope: [-1 if each is None else each for each in scope])
    rows = [
        [
            TextCell(_name(table, *scope)),
            TextCell(", ".join(f"{words[k]} = {text}" for k, text in found[scope].items())),
        ]
        for scope in scopes
    ]
    seeds = dict.fromkeys(str(run.seed) for r, c in table.places() for run in table.runs[r][c])
    caption = f"A shared setting holds for the methods that use it. Seeds: {', '.join(seeds)}."
    is_marked = bool(table.tunings) and any(_TUNED in row[1].text for row in rows)
    sizes = by_column(
        table, range(len(table.columns)), lambda c: [f"The stream has {table.column_scales[c].size.images}."]
    )
    return TextTable(
        f"{paper_title(table).removesuffix('.')}: hyperparameters"
        if for_paper
        else joined(table.title, "hyperparameters"),
        ["", "Settings"],
        rows,
        caption,
        [*[f"{_TUNED} Chosen by tuning on a validation set."] * is_marked, *sizes],
        formulas=table.formulas,
        is_prose=True,
        label=f"{table.label}-hyperparameters",
    )


def _settings(run: Run, searched: list[str]) -> Iterator[tuple[str, str | None]]:
    """Those that affect the run. A file goes by its name alone, since a path would tell who the authors are."""
    for section in SECTIONS:
        settings = getattr(run, section)
        for key, value in settings.values().items():
            dotted, declared = f"{section}.{key}", settings.fields()[key]
            if dotted in _NO_HYPERPARAMETERS or not has_effect(run, dotted):
                continue
            is_path, unused = bool(declared.metadata.get("path")), _UNUSED.get(dotted)
            is_plain = value in (None, declared.metadata.get("neutral"), "auto" if section == "dataset" else unused)
            if is_plain and (section != "learner" or is_path) and dotted not in searched:
                yield dotted, None
            else:
                value = float(f"{value:.4g}") if isinstance(value, float) and dotted in searched else value
                yield dotted, _text(dotted, value, is_path)


def _text(dotted: str, value: Any, is_path: bool) -> str:
    if isinstance(value, SampleOrder):
        value, is_path = value.path, True
    if isinstance(value, str) and (is_path or "://" in value or PurePath(value).is_absolute()):
        name = PurePath(redact(value)).name
        return name.rpartition(":")[2] if dotted.endswith(".name") else name
    if isinstance(value, tuple):
        return f"[{' '.join(map(str, value))}]"
    return value_words(dotted, value)


def _scopes(table: ScoredTable, key: str, values: _Values, compares_methods: bool) -> dict[_Scope, str | None]:
    """The widest in which the value is the same. Among several methods, each keeps its own keys and its rate.

    A row's line has only what all its cells read, since some keys are of one protocol.
    """
    by_row: dict[int, set[str | None]] = defaultdict(set)
    columns: dict[int, list[str | None]] = defaultdict(list)
    for (r, c), value in values.items():
        by_row[r].add(value)
        columns[c].append(value)
    is_even = {c: len(set(own)) == 1 and 2 * len(own) > len(table.rows_in(c)) for c, own in columns.items()}
    follows_rows = all(len(own) == 1 for own in by_row.values())
    is_own = compares_methods and (key.startswith("learner.") or key == "train.lr")
    if all(is_even.values()) and not (is_own and follows_rows):
        if len(set(values.values())) == 1 and columns.keys() == {c for _, c in table.places()}:
            return {(None, None): next(iter(values.values()))}
        return {(None, c): own[0] for c, own in columns.items()}
    uneven = {r for r, c in table.places() if (r, c) not in values or len(by_row[r]) > 1}
    return {(r, c if r in uneven else None): value for (r, c), value in values.items()}


def _is_in_name(table: ScoredTable, scope: _Scope, key: str, text: str) -> bool:
    """As in the row "L2P", and the column "memory size = 500"."""
    column = scope[1]
    if key.endswith(".name") and text == _name(table, *scope):
        return True
    return column is not None and key in table.columns[column].swept and text in table.column_names[column]


def _words(keys: Iterable[str]) -> dict[str, str]:
    """A key that two sections have is told apart by its section."""
    words = {key: _NAMES.get(key) or key_words(key) for key in keys}
    counts = Counter(words.values())
    return {
        key: own
        if counts[own] == 1 or key.startswith("train.")
        else f"{own} of the {key_words(key.partition('.')[0] + '.name')}"
        for key, own in words.items()
    }


def _name(table: ScoredTable, row: int | None, column: int | None) -> str:
    names = ["" if row is None else table.row_names[row], "" if column is None else table.column_names[column]]
    return joined(*names) or "Shared"
