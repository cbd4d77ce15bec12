"""CUB-200-2011 (Wah et al., 2011): the official layout with its own split, or folders that were split since."""

from collections.abc import Sequence

from clsweep.data.base_settings import Download
from clsweep.data.benchmarks.image_index import ImageIndex
from clsweep.data.benchmarks.published import Photographs, fields_of, named, read_regrouped, required
from clsweep.data.formats.splits import given_names
from clsweep.data.io.files import File
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import note_unlisted
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError


class Cub200(Photographs):
    """CUB-200-2011: 11,788 photographs of 200 kinds of bird.

    `source` may be `CUB_200_2011.tgz`, split folders or Parquet. It has its official split. To compare with LAMDA-PILOT
    or RanPAC, give their folders.
    """

    download = Download(
        "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz", "97eceeb196236b17998738112f37df78"
    )
    archives = ("CUB_200_2011.tgz",)
    usual_size = (200, 30, 29)

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        notes = workspace.notes
        listing = named(files, "images.txt")
        images = [file for file in files if listing and file.parts[:-2] == (*listing.parts[:-1], "images")]
        if listing is None or not images or given_names(self):
            return read_regrouped(files, self, notes)
        division = required(files, "train_test_split.txt", "gives the official split")
        is_trained_on = {row[0]: row[1] for row in fields_of(division, r"(\d+)\s+([01])", "a number and 0 or 1")}
        # A class folder's name starts with its label, as in `001.Black_footed_Albatross`, so they sort in that order.
        rows = fields_of(listing, r"(\d+)\s+(([^/]+)/[^/]+)", "an image's number and its path")
        if undivided := [path for number, path, _ in rows if number not in is_trained_on]:
            raise InputError(f"{division.place} gives no split for {undivided[0]}.")
        index = ImageIndex(images, depth=2)
        train, test = (
            index.find([(name, path) for number, path, name in rows if is_trained_on[number] == flag], listing)
            for flag in "10"
        )
        index.check_complete(self, notes)
        official = {image.parts for image in images}
        note_unlisted([file for file in files if file.is_image and file.parts not in official], notes)
        notes.summary = "The split is the official one, which differs from that of LAMDA-PILOT's folders."
        return RawDataset(Rows.of(train), Rows.of(test))
