"""A JSON Schema of the experiment file, for editors. It describes the usual spelling; loading accepts more."""

import dataclasses
import json
from typing import Any

from clsweep.experiment.catalogue import summary
from clsweep.experiment.file import DEFAULT_SEEDS
from clsweep.experiment.names import DEFAULT_NAMES, builtin_owners
from clsweep.experiment.resources import Resources
from clsweep.experiment.space import RangeSettings, SearchSettings
from clsweep.experiment.starts import FROM_KEYS
from clsweep.experiment.tables import TableSwitches
from clsweep.experiment.tune_section import TUNE_KEYS
from clsweep.experiment.values import alternatives, bounds, takes_a_list, words
from clsweep.history import METRICS
from clsweep.runs.run import SECTIONS
from clsweep.settings import Settings

Schema = dict[str, Any]
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_TEXT: Schema = {"type": ["string", "number", "null"]}
_NULL = {"type": "null"}
# A user's own learner has keys that no schema knows.
_OWN_LEARNERS_KEYS: Schema = {r"^learner\.": {}}
_OWN_FILE = {"type": "string", "pattern": r"\.py:\w+$", "description": "FILE.py:CLASS"}


def schema_text() -> str:
    """JSON with a line for each definition. Fully indented, it would be ten thousand lines."""
    schema = experiment_schema()
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in schema.pop("definitions").items())
    return json.dumps(schema).removesuffix("}") + ', "definitions": {\n' + lines + "\n}}\n"


def experiment_schema() -> Schema:
    keys = {f"{section}.{key}": each for section in SECTIONS for key, each in _any_names(section).items()}
    of_a_run = {key: _ref(key) for key in (*SECTIONS, *keys)}
    swept = {key: _one_or_list(_ref(key)) for key in keys}
    searched = {
        key: {"anyOf": [_one_or_list({"anyOf": [_ref(key), _ref("range")]}), _by_name(_ref("space"))]} for key in keys
    }
    nested = {section: {"type": ["object", "array", "string", "null"]} for section in SECTIONS}
    outline, metrics = _outline(), [{"const": name, "description": text} for name, text in METRICS.items()]
    definitions = {
        **keys,
        **{section: _section(section, list(keys)) for section in SECTIONS},
        **outline,
        "overrides": _mapping(of_a_run, patternProperties=_OWN_LEARNERS_KEYS),
        "variants": _mapping(
            swept | nested, patternProperties=_OWN_LEARNERS_KEYS, additionalProperties=_ref("overrides")
        ),
        "columns": _mapping(swept | nested, patternProperties=_OWN_LEARNERS_KEYS, additionalProperties=_ref("column")),
        "column": _mapping(of_a_run | {"metrics": _ref("metrics")}, patternProperties=_OWN_LEARNERS_KEYS),
        "row": _mapping(
            of_a_run | {"tune": {"anyOf": [_ref("tune"), {"type": "boolean"}]}, "from": _ref("from")},
            patternProperties=_OWN_LEARNERS_KEYS,
        ),
        "tune": _mapping({key: each for key, each in _search_keys(with_defaults=False).items() if key in TUNE_KEYS}),
        "from": {
            "anyOf": [{"type": "string"}, _mapping(dict.fromkeys(FROM_KEYS, _TEXT))],
            "description": "start from a winner: a tuned table, a row of one, `search`, or a file of winners",
        },
        "space": _mapping(searched | nested, patternProperties=_OWN_LEARNERS_KEYS),
        "range": _mapping(_keys(RangeSettings, with_defaults=False), type="object", required=["low", "high"]),
        "metrics": _one_or_list({"anyOf": [*metrics, _OWN_FILE]}),
    }
    top = of_a_run | {key: _ref(key) for key in outline}
    patterns: Schema = _OWN_LEARNERS_KEYS | {r"^(resources|search|tables)\.": {}}
    profiles = _by_name(_mapping(top, patternProperties=patterns), description="named overrides, chosen with --profile")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A clsweep experiment",
        **_mapping(top | {"profiles": profiles}, type="object", patternProperties=patterns),
        "definitions": definitions,
    }


def _outline() -> dict[str, Schema]:
    figures = "by row: a figure such as 68.1±4.9 for each metric of each column"
    table = {
        "tune": _described("tune", "give each cell a search of its own, at an equal budget"),
        "from": _ref("from"),
        "title": _TEXT | {"description": "shown above the table"},
        "label": _TEXT | {"description": "for LaTeX's \\ref; by default, tab: and the table's name"},
        "reference": _TEXT | {"description": "the row that the others are compared with; by default, the first"},
        "set": _described("overrides", "overrides for every cell"),
        "rows": _by_name(_ref("row"), description="named overrides"),
        "grid": _described("variants", "a row for each combination of these keys' values"),
        "columns": _described("columns", "keys with lists of values, or named overrides"),
        "metrics": _described("metrics", "each column shows those that its scenario has"),
        **_keys(TableSwitches, with_defaults=False),
        "published": _by_name(_one_or_list(_TEXT), description=figures),
    }
    seeds = _one_or_list({"type": "integer", "minimum": 0})
    return {
        "name": _TEXT | {"description": "by default, the file's name"},
        "description": _TEXT,
        "seeds": seeds | {"description": "each setting is run once with each", "default": list(DEFAULT_SEEDS)},
        "resources": _mapping(_keys(Resources), description=Resources.__doc__),
        "tables": _by_name(_mapping(table), description="tables of runs, by name"),
        "search": _mapping(_search_keys(with_defaults=True), description="a search"),
    }


def _search_keys(with_defaults: bool) -> dict[str, Schema]:
    return {
        "space": _described("space", "keys with their choices or ranges; by default, the learner's own"),
        "across": _described("variants", "the scenarios that every configuration is scored on"),
        "on": _described("overrides", "overrides that hold only while tuning, such as another data set"),
        "objective": _described("metrics", "the metric to optimise, or several"),
        **_keys(SearchSettings, with_defaults),
    }


def _section(section: str, dotted: list[str]) -> Schema:
    every = {key.partition(".")[2]: _ref(key) for key in dotted if key.startswith(f"{section}.")}
    mapping = _mapping(every, additionalProperties=section == "learner")
    if section not in (owners := builtin_owners(section)):  # once it is named, only that name's keys apply
        mapping["allOf"] = [
            {"if": {"properties": {"name": {"const": name}}, "required": ["name"]}, "then": _mapping(_keys(owner))}
            for name, owner in owners.items()
        ]
        own = {"type": "object", "properties": {"name": _OWN_FILE}, "required": ["name"]}
        mapping = {"anyOf": [mapping, own]}
    return {"anyOf": [mapping, _ref(f"{section}.name")]} if section in DEFAULT_NAMES else mapping


def _any_names(section: str) -> dict[str, Schema]:
    """Each key of a section, with the values that it takes under any name."""
    if section in (owners := builtin_owners(section)):  # the defaults of `train` depend on the other sections
        return _keys(owners[section], with_defaults=section != "train")
    forms: dict[str, list[Schema]] = {}
    for owner in owners.values():
        for key, form in _keys(owner, with_defaults=False).items():
            if form not in forms.setdefault(key, []):
                forms[key].append(form)
    names = [{"const": name, "description": summary(owner)} for name, owner in owners.items()]
    own = {"type": "string", "description": "FILE.py:CLASS, or an entry point"} if section == "learner" else _OWN_FILE
    merged = {key: all_[0] if len(all_) == 1 else {"anyOf": all_} for key, all_ in forms.items()}
    return merged | {"name": {"anyOf": [*names, own, _NULL], "default": DEFAULT_NAMES[section]}}


def _keys(owner: type[Settings], with_defaults: bool = True) -> dict[str, Schema]:
    keys = {}
    for key, field in owner.fields().items():
        kinds = alternatives(owner, key)
        more = ["array"] * takes_a_list(owner, key) + ["string"] * ("file" in field.metadata and str not in kinds)
        more += ["object"] * ("file" in field.metadata)
        typed = {"type": [*(_TYPES[kind] for kind in kinds if kind in _TYPES), *more, "null"]}
        limited = typed | {_BOUNDS[name]: limit for name, limit in bounds(owner, key).items()}
        fixed = [*words(owner, key), *(["none"] if type(None) in kinds and str not in kinds else [])]
        keys[key] = {"anyOf": [{"enum": fixed}, limited]} if fixed else limited
        if description := field.metadata.get("description"):
            keys[key]["description"] = description
        if with_defaults and field.default not in (dataclasses.MISSING, None):
            keys[key]["default"] = field.default
    return keys


def _mapping(properties: dict[str, Schema], **more: Any) -> Schema:
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False} | more


def _by_name(value: Schema, **more: Any) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value} | more


def _one_or_list(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": ["array", "null"], "items": value}]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _described(name: str, description: str) -> Schema:
    return {"allOf": [_ref(name)], "description": description}  # draft 7 ignores whatever stands beside a $ref
