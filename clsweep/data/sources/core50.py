"""CORe50 (Lomonaco and Maltoni, 2017): `s1/o1/C_01_01_000.png` is a frame of object 1 in setting 1."""

import re
from collections.abc import Sequence

from clsweep.data.settings import Core50
from clsweep.data.sources.collection import Collection, Rows, in_counting_order
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import Labelled, note_unclassed
from clsweep.data.sources.notes import Notes, some_files, some_of
from clsweep.data.sources.splits import check_no_split_is_named
from clsweep.errors import InputError

_TESTED_ON = ("s3", "s7", "s10")
_FOLDERS = re.compile(r"s([1-9]|1[01])/o\d+")


def read_core50(files: Sequence[File], settings: Core50, notes: Notes) -> Collection:
    check_no_split_is_named(settings)
    frames: dict[tuple[str, ...], File] = {}
    for file in files:
        is_a_frame = file.is_image and _FOLDERS.fullmatch("/".join(file.parts[-3:-1]))
        if is_a_frame and (first := frames.setdefault(file.parts[-3:], file)) is not file:
            raise InputError(f"{some_files([first, file])} are the same frame. Name the folder of one as the source.")
    if not frames:
        raise InputError("It holds no frame such as s1/o1/C_01_01_000.png.")
    note_unclassed(files, frames.values(), notes)
    rows: dict[str, Labelled] = {domain: [] for domain in (*settings.usual_domains, *_TESTED_ON)}
    for (domain, name, _), frame in sorted(frames.items()):
        rows[domain].append((name, frame))
    if lacking := [domain for domain in _TESTED_ON if not rows[domain]]:
        notes.append(f"Its test set lacks {some_of(lacking)}. To compare with published scores, add that.")
    train, test = (
        Rows.of_domains({name: rows[name] for name in names}) for names in (settings.usual_domains, _TESTED_ON)
    )
    notes.summary = "The test set is s3, s7 and s10."
    return Collection(
        train, test, sorted({name for _, name, _ in frames}, key=in_counting_order), domain_order=list(rows)
    )
