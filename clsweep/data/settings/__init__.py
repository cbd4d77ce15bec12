"""The `dataset` section."""

from clsweep.data.settings.base import Colour, DatasetSettings, Download, FromFiles
from clsweep.data.settings.benchmarks import Cifar10, Cifar100, Digits, ImageNetR, RotatedDigits, TinyImageNet
from clsweep.data.settings.own import Layout, OwnDataset, OwnDomains, OwnFolder, OwnImages, OwnList, OwnParquet
from clsweep.data.settings.photographs import (
    Core50,
    Cub200,
    DomainNet,
    ImageNet100,
    ImageNetA,
    Photographs,
    StanfordCars,
)

__all__ = [
    "DATASETS",
    "Cifar10",
    "Cifar100",
    "Colour",
    "Core50",
    "Cub200",
    "DatasetSettings",
    "Digits",
    "DomainNet",
    "Download",
    "FromFiles",
    "ImageNet100",
    "ImageNetA",
    "ImageNetR",
    "Layout",
    "OwnDataset",
    "OwnDomains",
    "OwnFolder",
    "OwnImages",
    "OwnList",
    "OwnParquet",
    "Photographs",
    "RotatedDigits",
    "StanfordCars",
    "TinyImageNet",
]

DATASETS: dict[str, type[DatasetSettings]] = {
    "cifar100": Cifar100,
    "cifar10": Cifar10,
    "tiny_imagenet": TinyImageNet,
    "imagenet_r": ImageNetR,
    "imagenet_a": ImageNetA,
    "imagenet100": ImageNet100,
    "cub200": Cub200,
    "stanford_cars": StanfordCars,
    "domainnet": DomainNet,
    "core50": Core50,
    "digits": Digits,
    "rotated_digits": RotatedDigits,
    "folder": OwnFolder,
    "domains": OwnDomains,
    "list": OwnList,
    "parquet": OwnParquet,
}
