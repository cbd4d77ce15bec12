"""The base of every section of an experiment file.

Settings are plain frozen dataclasses, so that the engine needs no validation library. The experiment layer checks
values against their annotations and limits.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Self, TypeVar, dataclass_transform

T = TypeVar("T")


def setting(default: T, description: str, *, neutral: object = dataclasses.MISSING, **limits: object) -> T:
    """Declare a key.

    Args:
        default: The value when the file gives none.
        description: One line for `clsweep list` and the JSON Schema.
        neutral: For a key added after a release, the value that keeps the old behaviour. It stays out of run ids.
        limits: `ge`, `gt`, `le` and `lt` bound a number. `path=True` marks a path or URL. On a learner's path,
            `attached=True` makes the file's one tensor a part of the run: see `Setup.attached`.
    """
    return dataclasses.field(default=default, metadata={"description": description, "neutral": neutral, **limits})


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses become frozen dataclasses. A field named after a keyword takes a trailing underscore."""

    def __init_subclass__(cls) -> None:
        written = cls.__doc__
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.__doc__ = written  # `dataclass` fills in a missing one with the signature, which users would be shown

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        """By key. A file's keys are read in lower case, so that is the key of a field such as `T`."""
        declared = {_declared(field): field for field in dataclasses.fields(cls)}
        return {name if name.lower() in declared else name.lower(): field for name, field in declared.items()}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        fields = cls.fields()
        return cls(**{fields[key if key in fields else key.lower()].name: value for key, value in values.items()})

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """A key that has been added since takes the value that keeps the old behaviour."""
        neutral = {key: field.metadata.get("neutral", dataclasses.MISSING) for key, field in cls.fields().items()}
        return cls.from_values(
            {key: each for key, each in neutral.items() if each is not dataclasses.MISSING} | {**values}
        )

    def values(self) -> dict[str, Any]:
        return {key: getattr(self, field.name) for key, field in self.fields().items()}

    def check(self) -> None:
        """Raise `SettingError` if keys that are each valid contradict one another."""

    def inert(self) -> set[str]:
        """The keys that cannot affect a result, given the others."""
        return set()

    def effective(self, with_inert: bool = False) -> dict[str, Any]:
        """The values that belong in a run's id."""
        inert = set() if with_inert else self.inert()
        own = ((_declared(field), getattr(self, field.name), field.metadata) for field in self.fields().values())
        return {
            name: int(value) if isinstance(value, float) and value.is_integer() else value  # 2 and 2.0 hash alike
            for name, value, metadata in own
            if name not in inert and value != metadata.get("neutral", dataclasses.MISSING)
        }


def _declared(field: dataclasses.Field[Any]) -> str:
    return field.name.removesuffix("_")


def digest(value: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
