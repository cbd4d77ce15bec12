"""One store is copied into another. What the target holds already stands, so a copy can be repeated or cut short."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from clsweep.plugins.kept import FIRST_IDENTITIES, first_identities
from clsweep.store.files import Store
from clsweep.upkeep.inventory import Inventory, is_bulky, run_of

#: In this order, so that nothing is there before what it names. The other folders belong to one store's own commands.
_STAGES = (
    ("datasets", "backbones", "features", "code", "streams", "histories", "models", "checkpoints"),
    ("sources", "experiments", "results", "failures"),
    ("searches", "sweeps", "reports"),
)
_FILES_AT_ONCE = 16


@dataclass
class Merge:
    """The files to copy, in stages that each wait for the one before."""

    stages: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [path for stage in self.stages for path in stage]


def plan_merge(source: Inventory, target: Inventory, with_data: bool) -> Merge:
    merge, refused = Merge(), _other_courses(source, target)
    merge.notes += (f"{folder} took another course in {target.store}, which is kept." for folder in sorted(refused))
    for path in sorted(set(source.within("experiments")) & target.sizes.keys()):
        theirs, ours = source.store.read(path) or {}, target.store.read(path) or {}
        if theirs != ours:
            merge.notes.append(
                f"{ours['experiment']} has the precision {ours['precision']} in {target.store}. Add"
                f" --set train.precision={theirs['precision']} to report the runs that were copied."
            )

    def is_wanted(path: str) -> bool:
        folder = path.partition("/")[0]
        if (is_bulky(path) and not with_data) or "/".join(path.split("/")[:2]) in refused:
            return False
        if folder in ("histories", "models", "checkpoints", "failures") and run_of(path) in target.done:
            return False
        return path not in target.sizes or (path.endswith("/winner.yaml") and _differs(source, target, path))

    for folders in _STAGES:
        paths = [path for folder in folders for path in source.within(folder) if is_wanted(path)]
        # Manifests and markers say that their folders are whole. A search's decisions count only with no gap.
        early = [path for path in paths if not path.endswith(".json") or folders != _STAGES[0]]
        merge.stages += [early, sorted(set(paths) - set(early))]
    return merge


def carry_out(merge: Merge, source: Store, target: Store, progress: Callable[[int], None]) -> None:
    done, pool = 0, ThreadPoolExecutor(_FILES_AT_ONCE)
    try:
        for stage in merge.stages:
            in_order = [path for path in stage if path.startswith("searches/")]
            others = [path for path in stage if not path.startswith("searches/")]
            for copy, paths in ((pool.map, others), (map, sorted(in_order))):
                for _ in copy(partial(_copy, source, target), paths):
                    progress(done := done + 1)
    finally:
        pool.shutdown(cancel_futures=True)
    if (joined := first_identities(source) | first_identities(target)) != first_identities(target):
        target.write(FIRST_IDENTITIES, {"identities": joined})


def _copy(source: Store, target: Store, path: str) -> None:
    if path.endswith(".json") or path.startswith(("checkpoints/", "failures/")):
        if (content := source.read_bytes(path)) is not None:  # a living sweep removes these as it goes
            target.write_bytes(path, content)
    elif source.is_local:
        target.upload(source.local_path(path), path)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            source.download(path, Path(scratch, "file"))
            target.upload(Path(scratch, "file"), path)


def _other_courses(source: Inventory, target: Inventory) -> set[str]:
    """Two stores can each have run the same search, and decided otherwise. Such records do not mix."""
    shared = [path for path in source.within("searches") if path in target.sizes and path.endswith(".json")]
    pairs = zip(shared, source.store.read_many(shared), target.store.read_many(shared), strict=True)
    return {"/".join(path.split("/")[:2]) for path, theirs, ours in pairs if theirs != ours}


def _differs(source: Inventory, target: Inventory, path: str) -> bool:
    return source.store.read_bytes(path) != target.store.read_bytes(path)
