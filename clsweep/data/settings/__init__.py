"""The `dataset` section."""

from clsweep.data.settings.base import Colour, DatasetSettings, Download, FromFiles
from clsweep.data.settings.benchmarks import Cifar10, Cifar100, Digits, ImageNetR, RotatedDigits, TinyImageNet
from clsweep.data.settings.own import Layout, OwnDataset, OwnDomains, OwnFolder, OwnImages, OwnParquet

__all__ = [
    "DATASETS",
    "Cifar10",
    "Cifar100",
    "Colour",
    "DatasetSettings",
    "Digits",
    "Download",
    "FromFiles",
    "ImageNetR",
    "Layout",
    "OwnDataset",
    "OwnDomains",
    "OwnFolder",
    "OwnImages",
    "OwnParquet",
    "RotatedDigits",
    "TinyImageNet",
]

DATASETS: dict[str, type[DatasetSettings]] = {
    "cifar100": Cifar100,
    "cifar10": Cifar10,
    "tiny_imagenet": TinyImageNet,
    "imagenet_r": ImageNetR,
    "digits": Digits,
    "rotated_digits": RotatedDigits,
    "folder": OwnFolder,
    "domains": OwnDomains,
    "parquet": OwnParquet,
}
