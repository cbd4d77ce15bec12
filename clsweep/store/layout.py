"""The store's folders. `du`, `verify`, `gc`, `copy` and their help work from this list, and leave the rest alone."""

from dataclasses import dataclass
from typing import Literal

SET_ASIDE = "damaged"


@dataclass(frozen=True)
class Folder:
    holds: str
    #: Whether `store copy` takes it. "in part" is all but the large files, which need `--data`.
    copied: Literal["yes", "in part", "with --data", "no"] = "yes"
    #: What a damaged file costs. None if `verify` does not read the folder.
    damage: str | None = "It costs no run."
    #: Whether its entries are named after a run's id.
    is_by_run: bool = False


_RUN = "It costs the run {run}."
_PREPARE = "`clsweep prepare FILE` makes it again from its source, or `clsweep store copy --data` brings it."

#: A folder comes before those whose files it names. A sweep and a copy write in the opposite order, so listings that
#: are made in this one never name a file that they lack.
FOLDERS = {
    "commands": Folder("the state of each `run` command, for MLflow", damage="It costs only what MLflow shows."),
    "reports": Folder("the tables and figures that MLflow shows"),
    "searches": Folder("each search's decisions and winner", damage="The search goes on from its last whole decision."),
    "sweeps": Folder("each experiment's runs and their labels"),
    "reruns": Folder("what an unfinished `--fresh` has made", "no", damage=None),
    "failures": Folder("why a run's last attempt failed", damage=_RUN, is_by_run=True),
    "results": Folder("each finished run's settings, metrics and provenance", damage=_RUN, is_by_run=True),
    "histories": Folder("each evaluation's counts by class", damage=_RUN, is_by_run=True),
    "models": Folder("the trained tensors", damage=_RUN, is_by_run=True),
    "checkpoints": Folder(
        "unfinished runs' checkpoints, and paused runs' curves",
        "in part",
        damage="Its run goes on from an earlier checkpoint, or from its start.",
        is_by_run=True,
    ),
    "experiments": Folder("what `precision: auto` came to"),
    "sources": Folder("the fingerprint that each source gave", damage="The source is read again."),
    "features": Folder("frozen features, a cache", "with --data"),
    "code": Folder("users' own modules"),
    "streams": Folder("users' sample orders"),
    "datasets": Folder("each data set's manifest and images", "in part", damage=_PREPARE),
    "backbones": Folder("each backbone's manifest and weights", "in part", damage=_PREPARE),
    "indexes": Folder("a large sweep's results in one file, a cache for remote stores", "no"),
    "submissions": Folder("each sweep's Slurm jobs", "no"),
    "drivers": Folder("the runs that each running command has claimed", "no"),
    "mlflow": Folder("the default MLflow database", "no", damage=None),
    SET_ASIDE: Folder("what `store repair` has set aside", "no", damage=None),
}
#: Earlier releases wrote these, and nothing reads them. `gc` empties them.
RETIRED = ("live",)
NAMES = (*FOLDERS, *RETIRED)


def top_folder(path: str) -> str:
    return path.partition("/")[0]


def run_of(path: str) -> str:
    """The id that a run's file or folder is named after."""
    return path.split("/")[1].partition(".")[0].partition("-")[0]


def is_bulky(path: str) -> bool:
    """What only training and prediction need."""
    copied = FOLDERS[top_folder(path)].copied
    return copied == "with --data" or (copied == "in part" and not path.endswith(".json"))
