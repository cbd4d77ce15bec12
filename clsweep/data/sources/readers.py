"""Which reader a data set's settings call for."""

from dataclasses import replace

from clsweep.data.settings import (
    Cifar10,
    Cifar100,
    Core50,
    Cub200,
    DatasetSettings,
    Digits,
    DomainNet,
    Download,
    ImageNet100,
    ImageNetA,
    ImageNetR,
    OwnDataset,
    OwnDomains,
    OwnFolder,
    OwnList,
    OwnParquet,
    Photographs,
    RotatedDigits,
    StanfordCars,
    TinyImageNet,
)
from clsweep.data.sources.cifar import CIFAR10, CIFAR100, read_cifar
from clsweep.data.sources.collection import Collection
from clsweep.data.sources.core50 import read_core50
from clsweep.data.sources.cub200 import read_cub200
from clsweep.data.sources.digits import read_digits, read_rotated_digits
from clsweep.data.sources.domainnet import read_domainnet
from clsweep.data.sources.domains import read_domains
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import read_folders
from clsweep.data.sources.imagenet100 import read_imagenet100
from clsweep.data.sources.imagenet_a import read_imagenet_a
from clsweep.data.sources.imagenet_r import read_imagenet_r
from clsweep.data.sources.lists import read_list
from clsweep.data.sources.locations import downloaded_files, single_file, source_files
from clsweep.data.sources.own import read_own
from clsweep.data.sources.parquet import read_parquet
from clsweep.data.sources.published import note_another_size, with_archives_opened
from clsweep.data.sources.stanford_cars import read_stanford_cars
from clsweep.data.sources.tiny_imagenet import read_tiny_imagenet
from clsweep.data.sources.workspace import Workspace
from clsweep.errors import InputError
from clsweep.store.origins import Reading


def read_collection(settings: DatasetSettings, workspace: Workspace) -> Collection:
    def files() -> list[File]:
        if settings.source is not None:
            return source_files(settings.source, workspace)
        assert settings.download is not None, "`check` asks for a source where there is no download"
        if settings.further_downloads:
            return _downloaded_in_parts([settings.download, *settings.further_downloads], workspace)
        return downloaded_files(settings.download, workspace)

    notes = workspace.notes
    notes.reading = Reading(settings.as_source().look().stamps)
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
        case Photographs():
            collection = _read_photographs(with_archives_opened(files(), settings, workspace), settings, workspace)
            note_another_size(collection, settings, notes)
            return collection
        case OwnList():
            return read_list(settings, workspace)
        case OwnFolder():
            return replace(read_folders(files(), settings, notes), test_share=settings.test_share)
        case OwnDomains():
            return read_domains(files(), settings, notes, settings.test_share)
        case OwnParquet():
            return replace(read_parquet(files(), settings, notes), test_share=settings.test_share)
        case OwnDataset():
            return read_own(settings, notes)
    raise _no_reader(settings)


def _read_photographs(files: list[File], settings: Photographs, workspace: Workspace) -> Collection:
    match settings:
        case Cub200():
            return read_cub200(files, settings, workspace.notes)
        case StanfordCars():
            return read_stanford_cars(files, settings, workspace.notes)
        case ImageNetA():
            return read_imagenet_a(files, settings, workspace.notes)
        case ImageNet100():
            return read_imagenet100(files, settings, workspace)
        case DomainNet():
            return read_domainnet(files, settings, workspace.notes)
        case Core50():
            return read_core50(files, settings, workspace.notes)
    raise _no_reader(settings)


def _downloaded_in_parts(downloads: list[Download], workspace: Workspace) -> list[File]:
    files = []
    for download in downloads:
        try:
            files += downloaded_files(download, workspace)
        except InputError as error:
            raise InputError(f"{download.url}: {error}") from None
    return files


def _no_reader(settings: DatasetSettings) -> InputError:
    return InputError(f"{type(settings).__name__} has no reader. Make it a subclass of OwnDataset.")
