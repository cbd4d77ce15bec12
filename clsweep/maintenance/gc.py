"""The files of a store that nothing needs. A result, and all that it needs, is never among them."""

import re
import time
from collections.abc import Iterator

from clsweep.maintenance.inventory import Inventory
from clsweep.store.layout import RETIRED, SET_ASIDE, run_of
from clsweep.store.sweeps import PAUSED

#: A younger file may belong to something that a living command has yet to finish writing.
SECONDS_OF_GRACE = 24 * 3600
_DRAFT = re.compile(r".*/\.[0-9a-f]{32}")


def garbage(inventory: Inventory, features: bool = False, checkpoints: bool = False) -> dict[str, list[str]]:
    """Paths, by the reason why they can go."""
    found = {reason: [path for path in paths if _is_old(inventory, path)] for reason, paths in _unneeded(inventory)}
    if checkpoints:
        unfinished = [path for path in inventory.within("checkpoints") if run_of(path) not in inventory.results]
        stopped = _paused_by_finished_searches(inventory)
        found["checkpoints of finished searches"] = [path for path in unfinished if run_of(path) in stopped]
        others = [path for path in unfinished if run_of(path) not in stopped]
        found["checkpoints of unfinished runs"] = _abandoned(inventory, others)
        found["what an abandoned --fresh had begun"] = _abandoned(inventory, inventory.within("reruns"))
    if features:
        found["frozen features"] = inventory.within("features")
    return {reason: paths for reason, paths in found.items() if paths}


def _unneeded(inventory: Inventory) -> Iterator[tuple[str, list[str]]]:
    """Whatever a damaged record may name is kept."""
    results, within = inventory.results, inventory.within
    named = {result["artifacts"] for result in results.values()}
    undecided = inventory.done - results.keys()
    undecided |= {run_of(path[path.index("results/") :]) for path in within("reruns") if "/results/" in path}
    undecided |= {run_of(path.removeprefix(f"{SET_ASIDE}/")) for path in within(f"{SET_ASIDE}/results")}
    own = [path for path in within("histories", "models") if run_of(path) not in undecided]
    yield (
        "histories and models with no result",
        [path for path in own if path.split("/")[1].partition(".")[0] not in named],
    )
    left = within("checkpoints", "failures")
    yield "checkpoints and failures of finished runs", [path for path in left if run_of(path) in results]
    yield "files that were never finished", [path for path in inventory.sizes if _DRAFT.fullmatch(path)]
    yield "claims of commands that died", within("drivers")
    yield "files that only an earlier release read", within(*RETIRED)
    pointers = inventory.records("sources")
    naming = (inventory.results, "results"), (inventory.run_lists, "sweeps"), (pointers, "sources")
    if all(len(records) == len(within(folder)) for records, folder in naming):
        used = {run[key] for run in inventory.runs for key in ("data_fingerprint", "weights_fingerprint")}
        used |= {pointer.get("fingerprint") for pointer in pointers.values()}
        unused = [path for path in within("datasets", "backbones") if path.split("/")[1] not in used]
        yield "data and weights that no run or source uses", unused


def _paused_by_finished_searches(inventory: Inventory) -> set[str]:
    """The runs that a finished search left paused, unless something has taken them up since."""
    store = inventory.store
    lists = store.read_valid(path for path in inventory.within("searches") if path.endswith(f"/{PAUSED}"))
    ended = {run_id: path for path, record in lists.items() for run_id in record.get("runs", ())}
    ends = {path: store.modified(path) for path in lists}
    listed = (path for path in inventory.within("checkpoints") if run_of(path) in ended)
    return ended.keys() - {run_of(path) for path in listed if store.modified(path) > ends[ended[run_of(path)]]}


def _abandoned(inventory: Inventory, paths: list[str]) -> list[str]:
    """One recent file spares all of its run."""
    spared = {run_of(path) for path in paths if not _is_old(inventory, path)}
    return [path for path in paths if run_of(path) not in spared]


def _is_old(inventory: Inventory, path: str) -> bool:
    return time.time() - inventory.store.modified(path) > SECONDS_OF_GRACE
