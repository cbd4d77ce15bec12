"""Data and weights that an earlier clsweep prepared. Only reading a source again shows whether it was read rightly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from clsweep.data.copies import record_copies
from clsweep.data.recut import awaits_a_new_cut
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError
from clsweep.store.origins import MissingSource, Source
from clsweep.store.sources import SourceMatch, SourceRecord

if TYPE_CHECKING:
    from clsweep.planning.plan import Plan

_DOUBT = "An earlier clsweep prepared it, and may have misread it or missed a change."
_ON_REFUSAL = "An earlier clsweep accepted this source, and may have misread it. Its runs stay in the store."


def match_outdated(
    old: SourceRecord, source: Source, read_through: Callable[[], SourceMatch | None]
) -> SourceMatch | None:
    """A local source is read at once, and a download is left to `run`. What was published once for all is trusted."""
    if not source.is_remote:
        try:
            return read_through()
        except MissingSource:
            raise
        except InputError:  # preparing it gives the message
            pass
    elif not any(part.form == "hub" or "://" in part.location for part in source.parts.values()):
        return SourceMatch(old)
    return SourceMatch.until_run(old, _DOUBT, _ON_REFUSAL)


def with_doubt(note: str, pointer: SourceRecord) -> str:
    return f"{note} {_DOUBT}" if pointer.is_outdated else note


def catch_up_on_copies(
    plan: "Plan", settings: DatasetSettings, title: str, prepare: Callable[[], None], log: Callable[[str], None]
) -> None:
    """They were not counted. An official download is fetched again only if its cut parted some."""
    if (manifest := plan.manifest(settings)) and record_copies(plan.store, manifest):
        plan.refresh()
    if settings.download and not settings.source and awaits_a_new_cut(plan.store, manifest, settings):
        log(f"Reading {title} once more, to keep the copies of an image on one side of its cut.")
        try:
            prepare()
        except InputError as error:
            log(f"{error}\nWhat is stored is used meanwhile.")
