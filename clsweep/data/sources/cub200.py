"""CUB-200-2011 (Wah et al., 2011): the official layout with its own split, or folders that were split since."""

from collections.abc import Sequence

from clsweep.data.settings import Cub200
from clsweep.data.sources.collection import Collection, Rows
from clsweep.data.sources.files import File
from clsweep.data.sources.ledger import Ledger, note_unlisted
from clsweep.data.sources.notes import Notes
from clsweep.data.sources.published import fields_of, named, read_regrouped, required
from clsweep.data.sources.splits import given_names
from clsweep.errors import InputError


def read_cub200(files: Sequence[File], settings: Cub200, notes: Notes) -> Collection:
    listing = named(files, "images.txt")
    images = [file for file in files if listing and file.parts[:-2] == (*listing.parts[:-1], "images")]
    if listing is None or not images or given_names(settings):
        return read_regrouped(files, settings, notes)
    division = required(files, "train_test_split.txt", "gives the official split")
    is_trained_on = {row[0]: row[1] for row in fields_of(division, r"(\d+)\s+([01])", "a number and 0 or 1")}
    # A class folder's name starts with its label, as in `001.Black_footed_Albatross`, so they sort in that order.
    rows = fields_of(listing, r"(\d+)\s+(([^/]+)/[^/]+)", "an image's number and its path")
    if undivided := [path for number, path, _ in rows if number not in is_trained_on]:
        raise InputError(f"{division.place} gives no split for {undivided[0]}.")
    ledger = Ledger(images, depth=2)
    train, test = (
        ledger.find([(name, path) for number, path, name in rows if is_trained_on[number] == flag], listing)
        for flag in "10"
    )
    ledger.settle(settings, notes)
    official = {image.parts for image in images}
    note_unlisted([file for file in files if file.is_image and file.parts not in official], notes)
    notes.summary = "The split is the official one, which differs from that of LAMDA-PILOT's folders."
    return Collection(Rows.of(train), Rows.of(test))
