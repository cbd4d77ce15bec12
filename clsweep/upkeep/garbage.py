"""The files of a store that nothing needs. A result, and all that it needs, is never among them."""

import re
import time
from collections.abc import Iterator

from clsweep.upkeep.inventory import Inventory, run_of

#: A younger file may belong to something that a living command has yet to finish writing.
SECONDS_OF_GRACE = 24 * 3600
_DRAFT = re.compile(r".*/\.[0-9a-f]{32}")


def garbage(inventory: Inventory, features: bool = False, checkpoints: bool = False) -> dict[str, list[str]]:
    """Paths, by the reason why they can go."""
    found = {reason: [path for path in paths if _is_old(inventory, path)] for reason, paths in _unneeded(inventory)}
    if checkpoints:
        unfinished = [path for path in inventory.within("checkpoints") if run_of(path) not in inventory.done]
        recent = {run_of(path) for path in unfinished if not _is_old(inventory, path)}
        found["checkpoints of unfinished runs"] = [path for path in unfinished if run_of(path) not in recent]
    if features:
        found["frozen features"] = inventory.within("features")
    return {reason: paths for reason, paths in found.items() if paths}


def _unneeded(inventory: Inventory) -> Iterator[tuple[str, list[str]]]:
    results, within = inventory.records("results").values(), inventory.within
    named = {result["artifacts"] for result in results}
    own = [*within("histories"), *within("models")]
    yield (
        "histories and models with no result",
        [path for path in own if path.split("/")[1].partition(".")[0] not in named],
    )
    left = [*within("checkpoints"), *within("failures")]
    yield "checkpoints and failures of finished runs", [path for path in left if run_of(path) in inventory.done]
    yield "files that were never finished", [path for path in inventory.sizes if _DRAFT.fullmatch(path)]
    yield "claims of commands that died", within("drivers")
    # A sweep lists its runs before they start, so the unfinished ones are among these.
    runs = [*results, *(run for wave in inventory.records("sweeps").values() for run in wave["runs"])]
    used = {run[key] for run in runs for key in ("data_fingerprint", "weights_fingerprint")}
    used |= {pointer["fingerprint"] for pointer in inventory.records("sources").values()}
    prepared = [*within("datasets"), *within("backbones")]
    yield "data and weights that no run or source uses", [path for path in prepared if path.split("/")[1] not in used]


def _is_old(inventory: Inventory, path: str) -> bool:
    return time.time() - inventory.store.modified(path) > SECONDS_OF_GRACE
