"""An experiment's data sets and backbones enter the store, and the notes on them reach the user."""

from collections.abc import Callable, Iterable

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError
from clsweep.planning.plan import Plan
from clsweep.settings import digest
from clsweep.store.files import Store, redact
from clsweep.store.sources import Kind, Source
from clsweep.sweep.display import Display

Wanted = DatasetSettings | BackboneSettings


def datasets_of(plan: Plan) -> list[DatasetSettings]:
    return list(dict.fromkeys(run.dataset for run in plan.templates()))


def wanted_by(plan: Plan) -> list[Wanted]:
    backbones = dict.fromkeys(run.backbone for run in plan.templates() if run.learner.uses_vit)
    return [*datasets_of(plan), *backbones]


def unchecked(plan: Plan) -> list[Wanted]:
    """What earlier readers prepared from a local source. Until it is read again, the plan may be wrong."""
    return [each for each in wanted_by(plan) if _source(plan.store, each).awaits_a_check]


def prepare(
    plan: Plan, wanted: Iterable[Wanted], display: Display, needs_files: Callable[[], bool] = lambda: True
) -> None:
    """Prepare what is missing or unchecked. A copy of a store may have a manifest without its files."""
    for settings in wanted:
        is_a_check = _source(plan.store, settings).awaits_a_check
        if is_a_check:
            display.say(f"Reading {_title(settings)} once more, to check how an earlier clsweep read it.")
        elif _is_stored(plan, settings) and (_has_files(plan, settings) or not needs_files()):
            continue
        else:
            display.say(f"Preparing {_title(settings)}.")
        try:
            with plan.experiment.resolver.located():
                _prepare(plan.store, settings, display)
        except InputError as error:
            if not is_a_check:
                raise
            kept = "An earlier clsweep accepted this source, and may have misread it. Its runs stay in the store."
            raise InputError(f"{error}\n{kept}") from None
        plan.refresh()
        if not _is_stored(plan, settings):
            raise InputError(f"The files of {_title(settings)} are changing. Try again once they are at rest.")


def prepare_all(plan: Plan, display: Display) -> None:
    """Ahead of a run. The file is checked before anything is downloaded, and again against what was."""
    prepare(plan, unchecked(plan), display)
    plan.check()
    prepare(plan, wanted := wanted_by(plan), display)
    for note in notes_on(plan.store, wanted):
        display.say(note)
    plan.check()


def notes_on(store: Store, wanted: Iterable[Wanted]) -> list[str]:
    distinct = {digest(settings.origin()): settings for settings in wanted}.values()
    return [f"Note on {_title(each)}: {note}" for each in distinct for note in _source(store, each).notes()]


def _source(store: Store, settings: Wanted) -> Source:
    kind: Kind = "datasets" if isinstance(settings, DatasetSettings) else "backbones"
    return Source(store, kind, settings.origin(), settings.source)


def _is_stored(plan: Plan, settings: Wanted) -> bool:
    return (plan.manifest(settings) if isinstance(settings, DatasetSettings) else plan.weights(settings)) is not None


def _has_files(plan: Plan, settings: Wanted) -> bool:
    if isinstance(settings, BackboneSettings):
        return (weights := plan.weights(settings)) is not None and plan.store.exists(weights.path)
    manifest = plan.manifest(settings)
    return manifest is not None and plan.store.exists(manifest.path_of(manifest.shards["train"][0]))


def _prepare(store: Store, settings: Wanted, display: Display) -> None:
    if isinstance(settings, DatasetSettings):
        from clsweep.data.prepare import prepare_dataset

        prepare_dataset(store, settings, display.preparing)
    else:
        from clsweep.backbones.prepare import prepare_backbone

        prepare_backbone(store, settings)


def _title(settings: Wanted) -> str:
    if isinstance(settings, BackboneSettings):
        return f"the backbone {settings.name}" + (f" ({redact(settings.weights)})" if settings.weights else "")
    return f"the data set {settings.name}" + (f" ({redact(settings.source)})" if settings.source else "")
