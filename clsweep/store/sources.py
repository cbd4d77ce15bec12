"""What a data set's or a backbone's source became when it entered the store."""

import os
from pathlib import Path
from typing import Literal

from clsweep.settings import digest
from clsweep.store.files import Record, Store

Kind = Literal["datasets", "backbones"]


def folder_of(kind: Kind, fingerprint: str) -> str:
    return f"{kind}/{fingerprint}"


def stamp(source: str | None) -> str | None:
    """A hash of a local source's file names, sizes and times, to notice an edit without reading it."""
    if source is None or "://" in source or not (root := Path(source)).is_absolute() or not root.exists():
        return None
    walked = (Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names)
    files = [root] if root.is_file() else sorted(path for path in walked if path.exists())
    return digest([(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files])


def find_manifest(store: Store, kind: Kind, origin: object, source: str | None) -> Record | None:
    """The manifest of what `origin` was prepared into; None if it never was, or if its local source has changed.

    A source that has since gone counts as unchanged, so a store is enough by itself.
    """
    pointer = store.read(f"sources/{kind}-{digest(origin)}.json")
    if pointer is None or stamp(source) not in (None, pointer["stamp"]):
        return None
    return read_manifest(store, kind, pointer["fingerprint"])


def read_manifest(store: Store, kind: Kind, fingerprint: str) -> Record | None:
    return store.read(f"{folder_of(kind, fingerprint)}/manifest.json")


def publish_manifest(store: Store, kind: Kind, origin: object, source: str | None, manifest: Record) -> None:
    """Call this last, once the files that the manifest lists are in the store."""
    fingerprint = manifest["fingerprint"]
    store.write(f"{folder_of(kind, fingerprint)}/manifest.json", manifest)
    store.write(f"sources/{kind}-{digest(origin)}.json", {"fingerprint": fingerprint, "stamp": stamp(source)})
