"""`clsweep store`."""

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, open_store, terminal
from clsweep.errors import ClsweepError, InputError, counted
from clsweep.store.layout import FOLDERS, SET_ASIDE

if TYPE_CHECKING:
    from clsweep.maintenance.inventory import Inventory, Usage
    from clsweep.maintenance.verify import Findings

Thorough = Annotated[bool, typer.Option("--thorough", help="Compute all of an earlier clsweep's features again.")]
#: Click keeps the lines of a paragraph that begins with \b.
FOLDER_LIST = (
    "The folders, and whether `copy` takes each. 'In part' leaves out the large files, unless you give --data.\n\n\b\n"
) + "\n".join(f"{name + '/':14}{folder.copied:13}{folder.holds}" for name, folder in sorted(FOLDERS.items()))


def du(store: StoreUrl = STORE, storage_options: StorageOptions = None) -> None:
    """Show what takes the room, by folder and by experiment."""
    inventory = _inventory(store, storage_options)
    labels = {name: f"{name}: {folder.holds}" for name, folder in FOLDERS.items()}
    usage = [each._replace(label=labels.get(each.label, each.label)) for each in inventory.by_folder()]
    _print_usage(f"{inventory.store} holds {_size(sum(inventory.sizes.values()))}", usage)
    _print_usage("Runs' own files, by experiment", inventory.by_experiment())


def verify(store: StoreUrl = STORE, storage_options: StorageOptions = None, thorough: Thorough = False) -> None:
    """Read every file, and name those that are damaged or missing.

    It exits with 1 if there are any. Until it is mended, a run whose result is damaged counts as pending, and a search
    counts as unfinished from a damaged decision on. Runs that have to load damaged images or weights fail.

    A damaged history or model leaves tables as they are. But figures show its run as pending, curves() leaves it out,
    and `show` and predictions that need it are refused.
    """
    from clsweep.store.files import remedy

    inventory = _inventory(store, storage_options)
    findings = _examine(inventory, thorough)
    if findings.faults:
        advice = f" {remedy(inventory.store)}" if any(fault.to_set_aside for fault in findings.faults) else ""
        raise ClsweepError(f"{inventory.store} has {counted(len(findings.faults), 'fault')}.{advice}")
    verdict = "has no fault in what was checked" if findings.gaps else "is sound"
    print(f"{inventory.store} {verdict}, with {counted(len(inventory.done), 'finished run')}.")


def repair(store: StoreUrl = STORE, storage_options: StorageOptions = None, thorough: Thorough = False) -> None:
    """Set aside what `verify` finds, so that `run` makes it again. Nothing is deleted."""
    from clsweep.maintenance.verify import set_aside

    inventory = _inventory(store, storage_options)
    moved = set_aside(inventory.store, _examine(inventory, thorough).faults)
    if not moved:
        print(f"{inventory.store} has nothing to set aside.")
        return
    print(f"Moved {counted(len(moved), 'file')} to {inventory.store.where(SET_ASIDE)}.")
    if runs := sum(path.startswith("results/") for path in moved):
        print(f"`clsweep run` trains {counted(runs, 'run')} again, unless `clsweep store copy` brings a sound copy.")


def _examine(inventory: "Inventory", is_thorough: bool) -> "Findings":
    from clsweep.maintenance.verify import verify as verify_store

    findings = verify_store(inventory, is_thorough)
    for line in (*(f"{fault.path} {fault.message}" for fault in findings.faults), *findings.gaps):
        print(line)
    return findings


def gc(
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete them. Without it, nothing changes.")] = False,
    features: Annotated[bool, typer.Option("--features", help="Also the frozen features, a cache.")] = False,
    checkpoints: Annotated[bool, typer.Option("--checkpoints", help="Also unfinished runs' checkpoints.")] = False,
) -> None:
    """List the files that nothing needs. Results are never among them.

    It spares whatever a damaged record may need, and leftovers from the last 24 hours. With --checkpoints, those that
    a finished search left paused go at once, and the others after 24 hours.
    """
    from clsweep.maintenance.gc import garbage
    from clsweep.maintenance.inventory import Usage

    inventory = _inventory(store, storage_options)
    found = garbage(inventory, features, checkpoints)
    if not found:
        print(f"{inventory.store} has nothing to delete. Files of the last day are left alone.")
        return
    # A manifest or a marker goes before the files that it vouches for.
    for path in sorted((path for paths in found.values() for path in paths if delete), key=lambda p: p[-5:] != ".json"):
        inventory.store.remove(path)
    usage = [Usage(reason, len(paths), sum(map(inventory.sizes.__getitem__, paths))) for reason, paths in found.items()]
    total = _size(sum(each.size for each in usage))
    _print_usage(f"Deleted {total}" if delete else f"Nothing was deleted. --delete would free {total}", usage)


def copy(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A store: a folder or fsspec URL.")],
    target: Annotated[str, typer.Argument(metavar="DST", help="Another, which need not exist yet.")],
    storage_options: StorageOptions = None,
    data: Annotated[bool, typer.Option("--data", help="Also the data, weights, features and checkpoints.")] = False,
) -> None:
    """Add one store's results and models to another. Nothing that is there is lost.

    A result in DST that lacks its history or model gets them. If both stores ran the same search and chose different
    trials, DST keeps its own. A run that is damaged in SRC is named and left out, and the exit code is then 1.
    """
    from clsweep.maintenance.copy import StoreCopy
    from clsweep.maintenance.inventory import Inventory
    from clsweep.store.files import remedy
    from clsweep.sweep.display import Display

    origin, goal = _inventory(source, storage_options), Inventory(open_store(target, storage_options))
    if f"{goal.store}/".startswith(f"{origin.store}/"):
        raise InputError(f"{goal.store} is the store {origin.store}, or lies within it. Give another place.")
    copying = StoreCopy(origin, goal, data)
    with closing(Display(terminal())) as display:
        copying.run(partial(display.preparing, "Copying"))
    runs, files = sum(path.startswith("results/") for path in copying.copied), counted(len(copying.copied), "file")
    print(f"Copied {counted(runs, 'new run')} to {goal.store}, in {files} of {_size(sum(copying.copied.values()))}.")
    for note in copying.notes:
        print(f"Note: {note}")
    if copying.damage:
        listed = "".join(f"{each}.\n" for each in sorted(copying.damage))
        raise ClsweepError(f"{listed}The rest was copied. {remedy(origin.store)}")


def _inventory(url: str, options: list[str] | None) -> "Inventory":
    from clsweep.maintenance.inventory import Inventory

    store = open_store(url, options)
    if not (store.names("sources") or store.names("sweeps")):
        raise InputError(f"{store} is no store, or an empty one.")
    return Inventory(store)


def _print_usage(title: str, usage: "list[Usage]") -> None:
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.one_run import plain_grid

    rows = [[each.label, f"{each.files:,}", _size(each.size)] for each in usage]
    print_grid(plain_grid(title, ["", "files", "size"], rows), terminal())


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
