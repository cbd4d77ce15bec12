"""A folder of images for each class, with or without `train/` and `test/` above them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from clsweep.data.sources.collection import TEST_NAMES, Collection, Rows, some_of
from clsweep.data.sources.files import File
from clsweep.errors import InputError

#: HEIC and JPEG XL cannot be decoded. They are here to be named as unreadable, not to be passed over in silence.
_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".jxl"),
}

Labelled = list[tuple[str, File]]


@dataclass
class Folder:
    """Only images, and the folders that lead to some."""

    images: list[File] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Sequence[File]) -> "Folder":
        """The top folder that matters: archives tend to wrap their content in a folder or two."""
        root = cls()
        for file in files:
            if file.suffix in _IMAGE_SUFFIXES:
                folder = root
                for name in file.parts[:-1]:
                    folder = folder.folders.setdefault(name, cls())
                folder.images.append(file)
        if not root.folders:
            raise InputError(f"It holds no images in class folders.{_hint(files)}")
        while len(root.folders) == 1 and (inner := next(iter(root.folders.values()))).folders:
            root = inner
        return root

    def all_images(self) -> list[File]:
        return self.images + [image for folder in self.folders.values() for image in folder.all_images()]

    def labelled(self) -> Labelled:
        """Each folder in this one is a class."""
        return [(name, image) for name, folder in self.folders.items() for image in folder.all_images()]

    def child(self, name: str) -> "Folder | None":
        return next((folder for own, folder in self.folders.items() if own.lower() == name), None)

    def splits(self) -> tuple[Labelled, Labelled | None]:
        """The training images and the test images; or all images and None."""
        train = self.child("train")
        tests = [folder for name in TEST_NAMES if (folder := self.child(name))]
        others = [name for name in self.folders if name.lower() not in ("train", *TEST_NAMES)]
        if tests and not others and not (train and train.folders):
            raise InputError(f"It has {some_of(self.folders)}, but no train folder with a folder for each class.")
        if train is None or not train.folders or (not tests and len(train.folders) == 1):
            return self.labelled(), None  # a train can be a class, as in CIFAR-100
        if not tests:
            raise InputError(
                f"Its train folder could be the training set, or a class like {some_of(others, 3)}. "
                "Name that folder as the source, or add a test folder, or move its images out of their subfolders."
            )
        # A test folder without labels is flat, or has one folder such as `images`.
        labelled = (test for test in tests if len(test.folders) > 1 or test.folders.keys() & train.folders.keys())
        return train.labelled(), next((test.labelled() for test in labelled), None)


def read_folders(files: Sequence[File], order: Sequence[str] = ()) -> Collection:
    train, test = Folder.of(files).splits()
    return Collection(Rows.of(train), None if test is None else Rows.of(test), order)


def _hint(files: Sequence[File]) -> str:
    for file in files:
        if file.suffix == ".parquet":
            return " For Parquet files, set dataset.name to parquet."
        if file.suffix in (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"):
            return f" To read the archive {file.place}, name it as the source."
    return ""
