"""An experiment's data sets and backbones enter the store, and the notes on them reach the user."""

from collections.abc import Callable, Iterable
from functools import partial

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError
from clsweep.imports import long_imports
from clsweep.planning.plan import Plan
from clsweep.planning.prepared import Wanted, title_of
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.migrations.sources import catch_up_on_copies
from clsweep.store.sources import SourceRecord
from clsweep.sweep.display import Display


def datasets_of(plan: Plan) -> list[DatasetSettings]:
    return list(dict.fromkeys(run.dataset for run in plan.templates()))


def wanted_by(plan: Plan) -> list[Wanted]:
    backbones = dict.fromkeys(run.backbone for run in plan.templates() if run.learner.uses_vit)
    return [*datasets_of(plan), *backbones]


def unchecked(plan: Plan) -> list[Wanted]:
    """What only `prepare` can check. Until it has, the plan may be wrong."""
    return [each for each in wanted_by(plan) if (match := plan.prepared.match(each)) and match.awaits_a_check]


def prepare(
    plan: Plan, wanted: Iterable[Wanted], display: Display, needs_files: Callable[[], bool] = lambda: True
) -> None:
    """Prepare what is missing or unchecked. A copy of a store may have a manifest without its files."""
    for settings in wanted:
        plan.prepared.remember(settings)
        match, title = plan.prepared.match(settings), title_of(settings)
        if match and match.objection and needs_files():
            raise InputError(match.objection)
        if isinstance(settings, DatasetSettings):
            catch_up_on_copies(plan, settings, title, partial(_prepare, plan, settings, display), display.log)
        if match and match.awaits_a_check:
            display.log(f"Reading {title} once more, to check it against the store.")
        elif plan.prepared.record(settings) and (_has_files(plan, settings) or not needs_files()):
            continue
        else:
            display.log(f"Preparing {title}.")
        try:
            _prepare(plan, settings, display)
        except InputError as error:
            if match and match.on_refusal:
                raise InputError(f"{error}\n{match.on_refusal}") from None
            raise
        if not plan.prepared.record(settings):
            raise InputError(f"The files of {title} are changing. Try again once they are at rest.")


def prepare_all(plan: Plan, display: Display) -> None:
    """Ahead of a run. The file is checked before anything is downloaded, and again against what was."""
    prepare(plan, unchecked(plan), display)
    plan.check()
    prepare(plan, wanted := wanted_by(plan), display)
    for note in notes_on(plan.store, wanted):
        display.log(note)
    plan.check()


def notes_on(store: Store, wanted: Iterable[Wanted]) -> list[str]:
    notes: list[str] = []
    for settings in {digest(settings.origin()): settings for settings in wanted}.values():
        source = settings.as_source()
        if pointer := SourceRecord.read(store, source.kind, source.origin):
            is_official = isinstance(settings, DatasetSettings) and settings.download and not settings.source
            own = [] if is_official else pointer.notes  # nothing can be done about an official download
            notes += (f"Note on {title_of(settings)}: {note}" for note in [pointer.correction, *own] if note)
    return notes


def _has_files(plan: Plan, settings: Wanted) -> bool:
    if isinstance(settings, BackboneSettings):
        return (weights := plan.weights(settings)) is not None and plan.store.exists(weights.path)
    return (manifest := plan.manifest(settings)) is not None and manifest.has_shards(plan.store)


def _prepare(plan: Plan, settings: Wanted, display: Display) -> None:
    with plan.experiment.resolver.located():
        if isinstance(settings, DatasetSettings):
            with long_imports():
                from clsweep.data.prepare import prepare_dataset

            prepare_dataset(plan.store, settings, display.preparing)
        else:
            with long_imports():
                from clsweep.backbones.prepare import prepare_backbone

            prepare_backbone(plan.store, settings)
    plan.prepared.note_prepared(settings)
    plan.refresh()
