"""Which runs belong to which sweep, and under what labels: what a rebuilt MLflow needs beyond the results."""

import io
import zipfile
from pathlib import Path

from clsweep.settings import digest
from clsweep.store.files import Record, Store


def sweep_key(title: str) -> str:
    return digest(title)


def record_wave(store: Store, title: str, description: str, runs: list[Record]) -> None:
    """Each of `runs` is a run's record with its `labels`."""
    record = {"title": title, "description": description, "runs": runs}
    path = f"sweeps/{sweep_key(title)}/{digest(record)}.json"
    if not store.exists(path):
        store.write(path, record)


def sweep_keys(store: Store) -> list[str]:
    return store.names("sweeps")


def read_waves(store: Store, key: str) -> list[Record]:
    return store.read_many(f"sweeps/{key}/{name}" for name in store.names(f"sweeps/{key}"))


def save_attachments(store: Store, key: str, folder: Path) -> None:
    """One archive, so that a reader never meets half of one report and half of another."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    store.write_bytes(f"reports/{key}.zip", content.getvalue())


def unpack_attachments(store: Store, key: str, folder: Path) -> None:
    if (content := store.read_bytes(f"reports/{key}.zip")) is not None:
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
