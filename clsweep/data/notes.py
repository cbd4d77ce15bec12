"""Whatever lies in a source is used, or named in a note or a refusal. These are the words for what is not used."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from clsweep.data.base_settings import DatasetSettings, FromFiles
from clsweep.data.io.files import File
from clsweep.errors import InputError, counted
from clsweep.store.origins import Reading
from clsweep.store.sources import SourceRecord
from clsweep.store.stamps import TEXT_SUFFIXES

_LEFT_BY_WINDOWS = ("thumbs.db", "desktop.ini")
_MOST_FILES_NAMED = 20
_MISSING_NAMED = 5
_MOST_LINES_OFFERED = 8


class Notes(list[str]):
    """Sentences for the user, each with what to do about it."""

    #: Which of the source's splits were taken. It asks nothing of the user, so only `data show` prints it.
    summary: str | None = None
    #: The fingerprint that earlier readers gave these very files, if it is known to be another.
    supersedes: str | None = None
    reading = Reading()

    def pointer_to(self, fingerprint: str) -> SourceRecord:
        return SourceRecord.of(fingerprint, self.reading, self, self.summary, self.supersedes)

    def depend_on(self, inputs: list[str], settings: DatasetSettings) -> None:
        """Call it before they are read. They are as `stamps.stamp_of_inputs` takes them."""
        self.reading = replace(self.reading, inputs=inputs, inputs_stamp=settings.as_source().stamp_of(inputs))


def printable(text: str) -> str:
    """A file's name can hold line breaks, terminal codes and bytes of no encoding."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def some_of(names: Iterable[str], most: int = 10) -> str:
    quoted = [f"'{printable(name)}'" for name in sorted(names)]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def key_line(key: str, value: object, meaning: str = "") -> str:
    """A line for the experiment file."""
    is_a_word = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)[^\W\d][\w/+]*", value)
    written = value if is_a_word else json.dumps(value, ensure_ascii=False)
    return printable(f"dataset.{key}: {written}" + (f"   # {meaning}" if meaning else ""))


def ask(cause: str, *lines: str) -> InputError:
    """The refusal of a source that has several readings, with the `key_line` of each."""
    offered = "".join(f"\n  {line}" for line in lines[:_MOST_LINES_OFFERED])
    return InputError(f"{cause}\nPut the line that is right in the experiment file, or replace its key's:{offered}")


def some_files(files: Sequence[File]) -> str:
    """Every name if they are few, and else how many of each kind lie in each folder, or in all."""
    if len(files) <= _MOST_FILES_NAMED:
        return some_of((file.place for file in files), _MOST_FILES_NAMED)
    kinds = Counter("/".join((*file.parts[:-1], f"*{file.suffix}")) for file in files)
    if len(kinds) > _MOST_FILES_NAMED:
        kinds = Counter(f"*{file.suffix}" for file in files)
    listed = some_of((f"{kind} ({count:,})" for kind, count in kinds.items()), _MOST_FILES_NAMED)
    return f"{listed}, such as {some_of([files[0].place])}"


def reachable(files: Sequence[File], settings: FromFiles, notes: Notes) -> list[File]:
    """Less the broken links and closed folders, behind which a class or a split may lie."""
    blocked = [file for file in files if file.obstacle and not file.is_image and file.suffix not in TEXT_SUFFIXES]
    if not blocked:
        return list(files)
    causes = " ".join(printable(f"Cannot read {file.place}: {file.obstacle}.") for file in blocked)
    if not settings.skip_unreadable:
        raise InputError(f"{causes} Mend or remove it, or set dataset.skip_unreadable to true to go on without it.")
    notes.append(f"{causes} It is left out, as dataset.skip_unreadable says. Mend it to have it read.")
    return [file for file in files if file not in blocked]


def note_strays(files: Iterable[File], kind: str, notes: Notes) -> None:
    """`files` are not of the `kind` that the source is made of."""
    if strays := [file for file in files if file.parts[-1].lower() not in _LEFT_BY_WINDOWS]:
        notes.append(
            f"Left out: {counted(len(strays), 'file')} without the extension of {kind}: {some_files(strays)}."
            " If any is part of the data, convert, unpack or rename it."
        )


def note_twin_classes(names: Sequence[str], notes: Notes) -> None:
    spellings = Counter(name.strip().casefold() for name in names)
    if twins := [name for name in names if spellings[name.strip().casefold()] > 1]:
        notes.append(f"The classes {some_of(twins)} differ only in case or spaces. To join them, spell them alike.")


def account_for_missing(missing: Sequence[str], settings: FromFiles, notes: Notes, advice: str = "Add them") -> None:
    if not missing:
        return
    named = f"{counted(len(missing), 'listed image')} cannot be found: {', '.join(missing[:_MISSING_NAMED])}"
    named += f" and {len(missing) - _MISSING_NAMED:,} more." if len(missing) > _MISSING_NAMED else "."
    if not settings.skip_unreadable:
        raise InputError(f"{named} {advice}, or set dataset.skip_unreadable to true to go on without them.")
    notes.append(f"{named} They are left out, as dataset.skip_unreadable says.")


def note_unlisted(images: Sequence[File], notes: Notes) -> None:
    if images:
        notes.append(f"Left out: {counted(len(images), 'image')} in no list: {some_files(images)}. List one to use it.")


def note_unclassed(files: Iterable[File], accounted_for: Iterable[File], notes: Notes) -> None:
    known = {file.parts for file in accounted_for}
    if loose := [file for file in files if file.is_image and file.parts not in known]:
        notes.append(
            f"Left out: {counted(len(loose), 'image')} in no class or in no split: {some_files(loose)}."
            " Move an image into the folder of its class and split to use it."
        )
