"""Features of revision 1 were computed from a cache that nothing checked. Only computing them again shows their worth.

N images, D width.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from clsweep.backbones.load import load_vit
from clsweep.backbones.settings import Weights
from clsweep.data.augment import Transforms
from clsweep.data.images import Images
from clsweep.data.manifest import Manifest, Split
from clsweep.data.settings import DatasetSettings
from clsweep.engine.features import shard_name, shards_of
from clsweep.errors import StoreError, counted
from clsweep.learners.batch import Batch
from clsweep.maintenance.inventory import Inventory
from clsweep.maintenance.verify import Fault, Findings
from clsweep.store.feature_files import unpack_shard
from clsweep.store.files import Record, Store

#: Of each split of a set, unless all are asked for.
PIXELS_SAMPLED = 256 * 224**2
#: The median relative error that rounding on other hardware explains. A single image may be five times as far off.
_ROUNDING = {"fp32": 0.01, "bf16": 0.05, "fp16": 0.05}
_BATCH = 8


class Comparison(NamedTuple):
    agrees: bool
    compared: int
    images: int


def verify_old_features(inventory: Inventory, abouts: dict[str, Record], findings: Findings, is_thorough: bool) -> None:
    """`abouts` has each set's `about.json`, by its folder."""
    keys = ("dataset.train_per_class", "dataset.test_per_class")
    limits = {None, *(run["settings"].get(key) for run in inventory.runs for key in keys)}
    for folder, about in sorted(abouts.items()):
        try:
            comparison = _compare(inventory.store, folder, about, limits, is_thorough)
        except (StoreError, KeyError, TypeError) as error:
            findings.gaps.append(f"{folder}, from an earlier clsweep, could not be computed again: {error}")
            continue
        if not comparison.agrees:
            readers = sorted(key for key, result in inventory.results.items() if _may_have_read(result, about))
            cost = f"It costs the {counted(len(readers), 'run')} that may have read it: {', '.join(readers) or 'none'}."
            files = sorted(inventory.within(folder), key=lambda path: path.endswith("/about.json"))
            paths = (*(f"results/{key}.json" for key in readers), *files)
            findings.faults.append(Fault(folder, f"was computed from a damaged cache. {cost}", paths))
        elif comparison.compared < comparison.images:
            findings.gaps.append(
                f"{folder}, from an earlier clsweep, is right on a sample of {comparison.compared:,} of its"
                f" {comparison.images:,} images. --thorough computes them all again."
            )


def _may_have_read(result: Record, about: Record) -> bool:
    """Results have had their model's checksum for as long as the cache has been checked."""
    settings = result["settings"]
    return (
        "model_sha256" not in result
        and all(result[key] == about[key] for key in ("data_fingerprint", "weights_fingerprint"))
        and (settings["backbone.image_size"], settings["train.precision"]) == (about["image_size"], about["precision"])
    )


def _compare(store: Store, folder: str, about: Record, limits: set[int | None], is_thorough: bool) -> Comparison:
    """`limits` are the numbers of images in a class that the store's runs have kept, which decide the shards."""
    manifest, encode = Manifest.read(store, about["data_fingerprint"]), _Encoder(store, about, "fp32")
    names, errors, total = {name for name in store.names(folder) if name.endswith(".safetensors")}, [], 0
    splits: tuple[Split, ...] = ("train", "test")
    for split in splits:
        own = {name for name in names if name.startswith(split)}
        shards = dict(_shards(store, manifest, split, limits, own)) if own else {}
        if own - shards.keys():  # they were cut by labels that the data does not have
            return Comparison(False, 0, 0)
        count = sum(len(rows_N) for _, rows_N in shards.values())
        step = 1 if is_thorough else max(1, math.ceil(count * about["image_size"] ** 2 / PIXELS_SAMPLED))
        for name, (images, rows_N) in shards.items():
            # Counted from the end, where a file that was being written has its zeros.
            sampled = torch.arange(len(rows_N) - 1, -1, -step)
            if (stored_ND := unpack_shard(store.read_bytes(f"{folder}/{name}"))) is not None:
                errors.append(_errors(torch.from_numpy(stored_ND)[sampled], encode(images, rows_N[sampled])))
                probe = images, rows_N[:_BATCH]
        total += count
    if not errors:
        return Comparison(True, 0, total)
    errors_N = torch.cat(errors)
    off, rounding = max(errors_N.median().item(), errors_N.max().item() / 5), _ROUNDING[about["precision"]]
    if off > rounding and about["precision"] != "fp32":  # some backbones round worse than is usual
        rounding = 3 * _errors(_Encoder(store, about, "bf16")(*probe), encode(*probe)).median().item()
    return Comparison(off <= rounding, len(errors_N), total)


def _errors(rounded_ND: Tensor, true_ND: Tensor) -> Tensor:
    return (rounded_ND - true_ND).norm(dim=1).div(true_ND.norm(dim=1)).nan_to_num(math.inf)


def _shards(
    store: Store, manifest: Manifest, split: Split, limits: Iterable[int | None], names: set[str]
) -> Iterator[tuple[str, tuple[Images, Tensor]]]:
    for limit in limits:
        kept = DatasetSettings(name=manifest.name, train_per_class=limit, test_per_class=limit)
        images = Images.load(store, manifest, kept, split)
        for rows_N in shards_of(images.labels_N):
            if (name := shard_name(split, images.index_N[rows_N])) in names:
                yield name, (images, rows_N)


class _Encoder:
    """From a set's `about.json` alone, so no user's code runs."""

    def __init__(self, store: Store, about: Record, precision: str) -> None:
        weights, size = Weights.read(store, about["weights_fingerprint"]), about["image_size"]
        self._vit, self._kind = load_vit(store, weights, size, precision), about["kind"]
        named = {"backbone": (weights.mean, weights.std), "none": ((0.0,) * 3, (1.0,) * 3)}
        statistics = torch.tensor(named.get(str(about["normalize"]), about["normalize"]))
        view, share = about["view"]
        self._transforms = Transforms(DatasetSettings(name=""), "none", size, statistics, torch.device("cpu"), view)
        self._transforms.view = share

    @torch.no_grad()
    def __call__(self, images: Images, rows_N: Tensor) -> Tensor:
        loads = (partial(self._transforms.for_testing, images.take(rows_B)) for rows_B in rows_N.split(_BATCH))
        return torch.cat([Batch(load, self._vit, task=0).unprompted(self._kind) for load in loads])
