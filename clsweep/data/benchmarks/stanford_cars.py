"""Stanford Cars (Krause et al., 2013), in either of its official layouts, or in class folders."""

from collections.abc import Iterable, Sequence

from clsweep.data.benchmarks.image_index import ImageIndex, Labelled
from clsweep.data.benchmarks.published import (
    Photographs,
    check_no_split_is_named,
    matlab_rows,
    read_regrouped,
    required,
)
from clsweep.data.io.files import File
from clsweep.data.io.workspace import Workspace
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError

_ANNOTATIONS = {"cars_train": "cars_train_annos.mat", "cars_test": "cars_test_annos_withlabels.mat"}


class StanfordCars(Photographs):
    """Stanford Cars: 16,185 photographs of 196 models of car. Needs a source.

    It has the official split and class order. Split folders are ordered by name, as in RanPAC, which gives other tasks.
    `source` may hold:

    - `cars_train`, `cars_test`, the devkit and `cars_test_annos_withlabels.mat`;
    - `car_ims` and `cars_annos.mat`;
    - split folders, or Parquet.
    """

    archives = ("cars_train.tgz", "cars_test.tgz", "car_devkit.tgz", "car_ims.tgz")
    usual_size = (196, 42, 41)

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        notes = workspace.notes
        folders = {file.parts[-2] for file in files if file.is_image and len(file.parts) > 1}
        if folders.isdisjoint({"car_ims", *_ANNOTATIONS}):
            return read_regrouped(files, self, notes)
        check_no_split_is_named(self)
        index = ImageIndex(files, depth=2)
        names, (train, test) = (_from_one_folder if "car_ims" in folders else _from_two_folders)(files, index)
        index.check_complete(self, notes)
        notes.summary = "The split and the order of the classes are the official ones."
        return RawDataset(Rows.of(train), Rows.of(test), names)


def _from_one_folder(files: Sequence[File], index: ImageIndex) -> tuple[list[str], list[Labelled]]:
    annotations = required(files, "cars_annos.mat", "labels the images in car_ims")
    names = matlab_rows(annotations, "class_names")
    rows = matlab_rows(annotations, "annotations", "class", "relative_im_path", "test")
    splits = [[(label, path) for label, path, is_test in rows if is_test == flag] for flag in (0, 1)]
    return names, [_found(split, names, annotations, index) for split in splits]


def _from_two_folders(files: Sequence[File], index: ImageIndex) -> tuple[list[str], list[Labelled]]:
    names, splits = matlab_rows(required(files, "cars_meta.mat", "names the classes"), "class_names"), []
    for folder, name in _ANNOTATIONS.items():
        annotations = required(files, name, f"labels the images in {folder}")
        rows = [
            (label, f"{folder}/{image}") for label, image in matlab_rows(annotations, "annotations", "class", "fname")
        ]
        splits.append(_found(rows, names, annotations, index))
    return names, splits


def _found(rows: Iterable[tuple[int, str]], names: list[str], annotations: File, index: ImageIndex) -> Labelled:
    name_of = dict(enumerate(names, 1))
    try:
        return index.find([(name_of[label], path) for label, path in rows], annotations)
    except KeyError as error:
        raise InputError(f"{annotations.place} has the label {error}, which names no class.") from None
