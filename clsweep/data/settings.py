"""The `dataset` section."""

from clsweep.data.base_settings import Colour, DatasetSettings, Download, FromFiles
from clsweep.data.benchmarks.cifar import Cifar10, Cifar100
from clsweep.data.benchmarks.core50 import Core50
from clsweep.data.benchmarks.cub200 import Cub200
from clsweep.data.benchmarks.digits import Digits, RotatedDigits
from clsweep.data.benchmarks.domainnet import DomainNet
from clsweep.data.benchmarks.imagenet100 import ImageNet100
from clsweep.data.benchmarks.imagenet_a import ImageNetA
from clsweep.data.benchmarks.imagenet_r import ImageNetR
from clsweep.data.benchmarks.stanford_cars import StanfordCars
from clsweep.data.benchmarks.tiny_imagenet import TinyImageNet
from clsweep.data.own_settings import OwnDataset, OwnDomains, OwnFolder, OwnImages, OwnList, OwnParquet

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
    "OwnDataset",
    "OwnDomains",
    "OwnFolder",
    "OwnImages",
    "OwnList",
    "OwnParquet",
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
