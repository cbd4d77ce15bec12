"""Builds small sources, and reads back what the store made of them.

A tree maps paths to bytes. Each image is one flat shade of grey, which tells afterwards where it went.
"""

import io
import json
import tarfile
import zipfile
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from clsweep.data.manifest import Manifest
from clsweep.data.prepare import prepare_dataset
from clsweep.data.settings import DATASETS
from clsweep.store.files import Store
from clsweep.store.sources import SourceRecord


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def png(shade, size=(6, 4)):
    return encoded(Image.new("L", size, shade))


def grey(shade):
    """Bright enough to draw no note, and still known by its first pixel."""
    image = Image.new("L", (4, 4), 200)
    image.putpixel((0, 0), shade)
    return encoded(image)


def shaded(shades):
    """From the shades in each folder."""
    return {f"{folder}/{shade}.png": grey(shade) for folder, listed in shades.items() for shade in listed}


def renamed(tree, old, new):
    return {name.replace(old, new): content for name, content in tree.items()}


def pets(prefix=""):
    shades = {"train/cat": (1, 2), "train/dog": (3, 4), "test/cat": (5,), "test/dog": (6,)}
    return {f"{prefix}{folder}/{shade}.png": grey(shade) for folder, listed in shades.items() for shade in listed}


PETS = {"train": [("cat", 1), ("cat", 2), ("dog", 3), ("dog", 4)], "test": [("cat", 5), ("dog", 6)]}


def write(folder, tree):
    for name, content in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def zipped(tree):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in reversed(tree.items()):
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(tree, compression=""):
    """A string in place of bytes makes a symbolic link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in reversed(tree.items()):
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def parquet(images, names=None, image_column="image", **label_columns):
    """`images` are shades or files. `names` are those of the last label column."""
    cells = [{"bytes": grey(image) if isinstance(image, int) else image, "path": "x.png"} for image in images]
    table = pa.table({image_column: cells, **label_columns})
    if names:
        features = {image_column: {"_type": "Image"}, list(label_columns)[-1]: {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, row_group_size=2)
    return buffer.getvalue()


@dataclass
class Prepared:
    store: Store
    manifest: Manifest
    #: All of them, a line each.
    notes: str

    def table(self, split):
        shards = self.manifest.shards[split]
        return pa.concat_tables(pq.read_table(self.store.local_path(self.manifest.path_of(shard))) for shard in shards)

    def pixels(self, split):
        side = self.manifest.side
        return np.frombuffer(b"".join(self.table(split)["pixels"].to_pylist()), np.uint8).reshape(-1, side, side, 3)

    def classes(self, split):
        return [self.manifest.class_names[label] for label in self.table(split)["label"].to_pylist()]

    @property
    def rows(self):
        """Each split's (class, shade) pairs, in order."""
        return {
            split: list(zip(self.classes(split), self.pixels(split)[:, 0, 0, 0].tolist(), strict=True))
            for split in ("train", "test")
        }

    @property
    def domain_rows(self):
        """Each split's (domain, class, shade) triples, in order."""
        names = self.manifest.domain_names
        return {
            split: [(names[at], *row) for at, row in zip(self.table(split)["domain"].to_pylist(), rows, strict=True)]
            for split, rows in self.rows.items()
        }


def prepare(store, name, source=None, **keys):
    if "side" in DATASETS[name].fields():
        keys.setdefault("side", 4)
    settings = DATASETS[name](name=name, source=source and str(source), **keys)
    manifest = prepare_dataset(store, settings)
    return Prepared(store, manifest, "\n".join(SourceRecord.read(store, "datasets", settings.origin()).notes))
