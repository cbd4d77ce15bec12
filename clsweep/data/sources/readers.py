"""Which reader a data set's settings call for."""

from dataclasses import replace

from clsweep.data.settings import (
    Cifar10,
    Cifar100,
    DatasetSettings,
    Digits,
    ImageNetR,
    OwnDataset,
    OwnDomains,
    OwnFolder,
    OwnParquet,
    RotatedDigits,
    TinyImageNet,
)
from clsweep.data.sources.cifar import CIFAR10, CIFAR100, read_cifar
from clsweep.data.sources.collection import Collection
from clsweep.data.sources.digits import read_digits, read_rotated_digits
from clsweep.data.sources.domains import read_domains
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import read_folders
from clsweep.data.sources.imagenet_r import read_imagenet_r
from clsweep.data.sources.locations import downloaded_files, single_file, source_files
from clsweep.data.sources.own import read_own
from clsweep.data.sources.parquet import read_parquet
from clsweep.data.sources.tiny_imagenet import read_tiny_imagenet
from clsweep.data.sources.workspace import Workspace
from clsweep.errors import InputError


def read_collection(settings: DatasetSettings, workspace: Workspace) -> Collection:
    def files() -> list[File]:
        if settings.source is not None:
            return source_files(settings.source, workspace)
        assert settings.download is not None, "`check` asks for a source where there is no download"
        return downloaded_files(settings.download, workspace)

    notes = workspace.notes
    match settings:
        case RotatedDigits():
            return read_rotated_digits()
        case Digits():
            return read_digits()
        case Cifar10():
            return read_cifar(files(), CIFAR10, settings, notes)
        case Cifar100():
            return read_cifar(files(), CIFAR100, settings, notes)
        case TinyImageNet():
            return read_tiny_imagenet(files(), settings, notes)
        case ImageNetR():
            # First, so that a wrong path does not wait for a download.
            lists = [single_file(path, workspace) for path in (settings.train_list, settings.test_list) if path]
            return read_imagenet_r(files(), lists, settings, notes)
        case OwnFolder():
            return replace(read_folders(files(), settings, notes), test_share=settings.test_share)
        case OwnDomains():
            return read_domains(files(), settings, notes, settings.test_share)
        case OwnParquet():
            return replace(read_parquet(files(), settings, notes), test_share=settings.test_share)
        case OwnDataset():
            return read_own(settings)
    raise InputError(f"{type(settings).__name__} has no reader. Make it a subclass of OwnDataset.")
