"""A user's own images. Each reader is imported when it is needed, so that a command starts quickly."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from clsweep.data.base_settings import FromFiles
from clsweep.data.io.locations import files_of
from clsweep.data.io.workspace import Workspace
from clsweep.data.raw import RawDataset
from clsweep.errors import SettingError
from clsweep.settings import setting
from clsweep.store import stamps
from clsweep.store.origins import SourcePart
from clsweep.store.walk import Entry

Layout = Literal["auto", "class", "split/class", "class/split"]


class OwnImages(FromFiles):
    """A user's own images.

    Colour images of 16 bits keep their upper 8. Grey images of 16 or 32 bits share one scale for each depth, in
    `predict` too. It runs from 0 to the first of 255, 1,023, 4,095 and 65,535 (for floating point, 1 and 255) that
    holds their values, or else over their own range. `black_level` and `white_level` set another.
    """

    side: int = setting(224, "images are scaled and cropped to a square of this many pixels", ge=1, le=1024)
    test_share: float = setting(0.2, "the share of each class to test on, if the source has no test set", gt=0, lt=1)
    black_level: float | None = setting(None, "the value of a 16- or 32-bit image that becomes black", neutral=None)
    white_level: float | None = setting(None, "the value of a 16- or 32-bit image that becomes white", neutral=None)

    def stored_side(self) -> int:
        return self.side

    def check(self) -> None:
        super().check()
        if self.white_level is None and self.black_level is not None:
            raise SettingError("dataset.black_level", "it needs dataset.white_level too.")
        if self.white_level is not None and self.white_level <= (self.black_level or 0):
            raise SettingError("dataset.white_level", f"it must be above the black level, {self.black_level or 0:g}.")


class OwnFolder(OwnImages):
    """Your own images, in a folder for each class, or a zip or tar of such folders.

    Folders that only wrap the rest are skipped, a class's subfolders are pooled, `unlabeled` is left out, and links are
    followed. For class folders beside a `test` folder, set `train_split` to `.`.
    """

    layout: Layout = setting("auto", "what the folders' first and second levels are", neutral="auto")

    def read_source(self, workspace: Workspace) -> RawDataset:
        from clsweep.data.formats.folders import read_folders

        return replace(read_folders(files_of(self, workspace), self, workspace.notes), test_share=self.test_share)


class OwnDomains(OwnImages):
    """Your own images, in a folder for each domain, with class folders or train and test folders in each.

    Domains are ordered by name, with `day2` before `day10`. A domain may lack a class. One with only a `train` folder
    is only trained on, unless no domain has a `test` folder.
    """

    def read_source(self, workspace: Workspace) -> RawDataset:
        from clsweep.data.formats.folders import read_domains

        return read_domains(files_of(self, workspace), self, workspace.notes, self.test_share)


class OwnTable(OwnImages):
    """Images whose labels are in a table.

    The columns' order, and a heading's letter case and punctuation, do not count. Unless a key names them:

    - The images are the only column of images, or the one called `image`, `path`, `file` or `filename`.
    - The labels are `label` or `fine_label`; else the column whose classes Hugging Face's metadata names; else `class`,
      `class_name`, `category` or `target`; else `class_id` and the like. `label_column: label+target` takes whichever a
      file has.
    - The splits are `split`; else a column of splits' names, or a flag such as `is_valid`; else what the paths show, as
      in `test/robin/2.jpg` or `test_2.jpg`.

    Labels are names, booleans, or whole numbers, which are ordered as numbers. A row is left out if its label is empty,
    nan, N/A, an error of Excel's, R's bare NA, -1 or -100. Among numbers, so is one with NA, None, NULL, ? or -. Among
    names those are asked about, as other negative numbers are.
    """

    negative_labels: bool = setting(False, "a negative label is a class, and no mark of a missing one", neutral=False)
    missing_labels: tuple[str | int, ...] | None = setting(
        None, "the labels that mean that a row has none, if not the usual nan, N/A, -1 and so on", neutral=None
    )

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        # A stored run has lists in place of tuples.
        return super().from_values({key: tuple(v) if isinstance(v, list) else v for key, v in values.items()})


class OwnParquet(OwnTable):
    """Your own images, in Parquet files as Hugging Face writes them.

    A file's split is its name, less the shard's number, or its folder's name. A column gives the splits only if no file
    is a labelled test set. Hive folders such as `label=robin/` are columns.
    """

    image_column: str | None = setting(None, "the column of images, if there are several")
    label_column: str | None = setting(None, "the column of labels, if it has an unusual name")
    split_column: Literal["none"] | str | None = setting(None, "the column of splits, or none", neutral=None)

    def read_source(self, workspace: Workspace) -> RawDataset:
        from clsweep.data.formats.parquet import read_parquet

        return replace(read_parquet(files_of(self, workspace), self, workspace.notes), test_share=self.test_share)


class OwnList(OwnTable):
    """Your own images, named with their labels in a text, CSV, JSON or YAML file, which is the source.

    A path may be absolute, use backslashes or, under a header, lack its extension. If no path of a split is found, the
    same leading folders are removed from all of them, or added. An image that is missing or listed twice is refused. Of
    two columns without a header, the second is the labels. With no other column, an image's folder is its class. A
    column `domain` gives the domains.
    """

    test_list: str | None = setting(None, "a second list, of the test images", path=True)
    root: str | None = setting(None, "the folder or archive of the images, if not the list's folder", path=True)
    path_column: str | int | None = setting(None, "the column of paths, by its name or counted from 1")
    label_column: Literal["none"] | str | int | None = setting(
        None, "the column of labels, by name or from 1; none takes the folders"
    )
    split_column: Literal["none"] | str | int | None = setting(
        None, "the column of splits, by its name or counted from 1, or none"
    )
    domain_column: Literal["none"] | str | int | None = setting(
        None, "the column of domains, by its name or counted from 1, or none"
    )
    negative_labels: bool = setting(False, "a negative label is a class, and no mark of a missing one")
    encoding: str | None = setting(None, "of the lists, such as cp1251, if not Unicode or cp1252", neutral=None)

    def check(self) -> None:
        if not self.source:
            raise SettingError("dataset.source", "list needs the path or URL of its list file.")
        super().check()

    def read_source(self, workspace: Workspace) -> RawDataset:
        from clsweep.data.formats.lists import read_list

        return read_list(self, workspace)

    def image_root(self) -> str:
        assert self.source is not None, "`check` asks for it"
        return self.root or f"{posixpath.dirname(self.source.partition('?')[0]) or '.'}/"

    def _parts(self) -> dict[str, SourcePart]:
        """Of the images on this machine only those count that are listed, and the reader says which they are."""
        parts = {key: SourcePart(place, form="text") for key, place in self._places().items() if key != "root"}
        root = self.image_root()
        return parts if Path(root).is_dir() else parts | {"root": SourcePart(root, stamps.is_image)}


class OwnDataset(OwnImages):
    """The base of a user's data set, whose code lists its images."""

    needs_a_source = False

    def images(self, split: Literal["train", "test"]) -> Iterable[tuple[Any, str | int]]:
        """Each image (a path, a PIL image or a uint8 array) and its label. With no test images, some are held out."""
        raise NotImplementedError(f"{type(self).__name__} must define `images`.")

    def read_source(self, workspace: Workspace) -> RawDataset:
        from clsweep.data.formats.own import read_own

        return read_own(self, workspace.notes)

    def _parts(self) -> dict[str, SourcePart]:
        return {key: SourcePart(place, _is_any_data, form="text") for key, place in self._places().items()}


def _is_any_data(entry: Entry) -> bool:
    """A text counts only if the code opens it, so that a log can lie there."""
    return entry.kind == "file" and not entry.path.lower().endswith((*stamps.TEXT_SUFFIXES, ".pyc"))
