"""DomainNet (Peng et al., 2019). A class folder holds both splits, and two lists for each domain tell them apart."""

from collections import Counter
from collections.abc import Sequence

from clsweep.data.settings import DomainNet
from clsweep.data.sources.collection import Collection, Rows
from clsweep.data.sources.domains import read_domains
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import Labelled
from clsweep.data.sources.ledger import Ledger
from clsweep.data.sources.notes import Notes, some_of
from clsweep.data.sources.published import fields_of, named, required
from clsweep.data.sources.splits import check_no_split_is_named
from clsweep.errors import InputError

_SPLITS = ("train", "test")
_LINE = r"(.+/([^/]+)/[^/]+?)\s+(\d+)"


def read_domainnet(files: Sequence[File], settings: DomainNet, notes: Notes) -> Collection:
    texts = [file for file in files if file.suffix == ".txt"]
    if not any(named(texts, f"{domain}_{split}.txt") for domain in settings.usual_domains for split in _SPLITS):
        return _read_split_folders(files, settings, notes)
    check_no_split_is_named(settings)
    present = {file.parts[-3] for file in files if file.is_image and len(file.parts) > 2}
    lists = {
        (split, domain): required(texts, f"{domain}_{split}.txt", f"lists the {split} images of {domain}")
        for domain in settings.usual_domains
        if domain in present
        for split in _SPLITS
    }
    if not lists:
        raise InputError(f"It has the lists, but no folder or zip of {some_of(settings.usual_domains)}.")
    lines = {key: fields_of(listing, _LINE, "a path and a label") for key, listing in lists.items()}
    name_of = _class_names([line for listed in lines.values() for line in listed])
    ledger, splits = Ledger(files, depth=3), {split: dict[str, Labelled]() for split in _SPLITS}
    for (split, domain), listing in lists.items():
        rows = [(name_of[int(label)], path) for path, _, label in lines[split, domain]]
        splits[split][domain] = ledger.find(rows, listing)
    ledger.settle(settings, notes)
    notes.summary = "The splits and the labels are those of the lists."
    train, test = map(Rows.of_domains, splits.values())
    return Collection(train, test, [name_of[label] for label in sorted(name_of)])


def _class_names(lines: list[tuple[str, ...]]) -> dict[int, str]:
    """The label decides an image's class, which is named after the folder that most of its images lie in."""
    counts = Counter((int(label), folder) for _, folder, label in lines)
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _read_split_folders(files: Sequence[File], settings: DomainNet, notes: Notes) -> Collection:
    collection = read_domains(files, settings, notes, test_share=None)
    if collection.undivided:
        domain = min(collection.undivided)
        raise InputError(f"It lacks the lists that give the splits, such as {domain}_train.txt and {domain}_test.txt.")
    return collection
