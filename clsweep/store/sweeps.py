"""Which runs belong to which sweep, and under what labels.

sweeps/KEY/DIGEST.json   runs that were asked for together. KEY stands for the experiment's title
reports/NAME.zip         the report that is attached to a sweep in MLflow
"""

import io
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clsweep.settings import digest
from clsweep.store.files import Record, Store

PAUSED = "paused.json"


def sweep_key(title: str) -> str:
    return digest(title)


def record_run_list(store: Store, title: str, description: str, runs: list[Record], sweep_id: str | None = None) -> str:
    """Each of `runs` is a run's record with its `labels`. Gives the file's name."""
    record = {"title": title, "description": description, "runs": runs, **({"sweep": sweep_id} if sweep_id else {})}
    path = f"sweeps/{sweep_key(title)}/{(name := f'{digest(record)}.json')}"
    if store.read(path) is None:
        store.write(path, record)
    return name


def record_paused(store: Store, search_folder: str, run_ids: Iterable[str]) -> None:
    """The runs that a finished search has left paused, whose checkpoints `gc` may free. None while it goes on."""
    if runs := sorted(run_ids):
        store.write(f"{search_folder}/{PAUSED}", {"runs": runs})
    else:
        store.remove(f"{search_folder}/{PAUSED}")


def sweep_keys(store: Store) -> list[str]:
    return store.names("sweeps")


def read_run_lists(store: Store, key: str) -> list[Record]:
    """Less the damaged ones, which running the experiment writes again."""
    return list(run_lists_by_name(store, key, store.names(f"sweeps/{key}")).values())


def run_lists_by_name(store: Store, key: str, names: Iterable[str]) -> dict[str, Record]:
    run_lists = store.read_valid(f"sweeps/{key}/{name}" for name in names)
    return {path.rpartition("/")[2]: run_list for path, run_list in run_lists.items()}


def save_attachments(store: Store, name: str, folder: Path) -> None:
    """One archive, so that a reader never meets half of one report and half of another."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    store.write_bytes(f"reports/{name}.zip", content.getvalue())


def unpack_attachments(store: Store, name: str, folder: Path) -> None:
    if (content := store.read_bytes(path := f"reports/{name}.zip")) is None:
        return
    if is_sound_archive(content):
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    else:
        store.warn_damaged(path)


def is_sound_archive(content: bytes) -> bool:
    with suppress(Exception):  # zipfile raises many kinds, by which byte is wrong
        return zipfile.ZipFile(io.BytesIO(content)).testzip() is None
    return False
