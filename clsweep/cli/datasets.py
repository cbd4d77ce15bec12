"""What `data show` prints and draws."""

import csv
import io
from pathlib import Path

from rich.console import Console

from clsweep.data.copies import Copies
from clsweep.data.images import Images
from clsweep.data.manifest import Manifest
from clsweep.data.notes import printable
from clsweep.data.overlap import DuplicatePair, find_duplicates, places_of
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError, counted
from clsweep.planning.plan import Plan
from clsweep.report.figures.contact_sheet import contact_sheet
from clsweep.report.formats.terminal import print_grid
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.output import write_file
from clsweep.store.sources import SourceRecord

_DUPLICATES_LISTED = 20


def show_dataset(plan: Plan, settings: DatasetSettings, sheet: Path, console: Console) -> None:
    """All of it is of the subset that the settings take."""
    store, manifest = plan.store, plan.manifest(settings)
    assert manifest is not None, "it is prepared first"
    print_grid(_counts(manifest, settings), console)
    if manifest.domain_names:
        print_grid(_domains(manifest, settings), console)
    pointer = SourceRecord.read(store, "datasets", settings.origin())
    if pointer is not None and pointer.summary:
        console.print(pointer.summary)
    train, test = Images.load(store, manifest, settings, "train"), Images.load(store, manifest, settings, "test")
    duplicates = find_duplicates(Copies.of(store, manifest).within(manifest, settings), train, test)
    if duplicates:
        console.print(
            f"Warning: both splits have the same pixels for {len(duplicates):,} of the {len(test):,} test images, so"
            " the scores will be too high. Remove one image of each pair.",
            style="red",
        )
    else:
        console.print("No test image has the pixels of a training image.")
    for in_train, in_test in places_of(store, duplicates[:_DUPLICATES_LISTED], manifest, settings):
        console.print(printable(f"  {in_test} is {in_train}"))
    if len(duplicates) > _DUPLICATES_LISTED:
        console.print(f"  and {counted(len(duplicates) - _DUPLICATES_LISTED, 'more pair')}")
    names = manifest.class_names[: settings.classes]
    chart = contact_sheet(names, train, test)
    write_file(sheet, *chart.render("png"))
    console.print(" ".join([f"The contact sheet is in {sheet}.", *chart.notes]))


def _counts(manifest: Manifest, settings: DatasetSettings) -> TextTable:
    train, test = manifest.kept_counts(settings, "train"), manifest.kept_counts(settings, "test")
    lines = zip(manifest.class_names, train, test, strict=False)
    rows = [[TextCell(printable(name)), *(TextCell(f"{count:,}") for count in counts)] for name, *counts in lines]
    caption = (
        f"{len(train):,} classes, {sum(train):,} train and {sum(test):,} test images of {manifest.side} ×"
        f" {manifest.side} pixels. The fingerprint is {manifest.fingerprint}."
    )
    return TextTable(f"The data set {settings.name}", ["class", "train", "test"], rows, caption)


def _domains(manifest: Manifest, settings: DatasetSettings) -> TextTable:
    train, test = manifest.kept_domain_counts(settings, "train"), manifest.kept_domain_counts(settings, "test")
    rows = []
    for name, trained, tested in zip(manifest.domain_names, train, test, strict=True):
        classes = sum(map(any, zip(trained, tested, strict=True)))
        rows.append(
            [TextCell(printable(name)), *(TextCell(f"{count:,}") for count in (classes, sum(trained), sum(tested)))]
        )
    return TextTable("Its domains", ["domain", "classes", "train", "test"], rows, f"{counted(len(rows), 'domain')}.")


def write_sample_list(plan: Plan, settings: DatasetSettings, path: Path) -> None:
    """Of the subset that the settings take. The file is there to be edited, so another is never overwritten."""
    manifest = plan.manifest(settings)
    assert manifest is not None, "it is prepared first"
    images = Images.load(plan.store, manifest, settings, "train")
    rows = images.index_N.tolist()
    columns = {"row": rows, "class": [manifest.class_names[label] for label in images.labels_N.tolist()]}
    if images.domains_N is not None:
        columns["domain"] = [manifest.domain_names[domain] for domain in images.domains_N.tolist()]
    places = places_of(plan.store, [DuplicatePair(row, 0) for row in rows], manifest, settings)
    columns["image"] = [place for place, _ in places]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    content = text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark
    if (path := path.expanduser()).is_file() and path.read_bytes() != content:
        raise InputError(f"{path} exists already, and is left as it is. Give another folder with --out.")
    write_file(path, content)
