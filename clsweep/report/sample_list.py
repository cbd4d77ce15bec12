"""The training images as a CSV file, from which a user makes a stream of their own."""

import csv
import io
from pathlib import Path

from clsweep.data.images import Images
from clsweep.data.overlap import Twins, places_of
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError
from clsweep.planning.plan import Plan
from clsweep.report.output import write_file


def write_sample_list(plan: Plan, settings: DatasetSettings, path: Path) -> None:
    """Of the subset that the settings take. The file is there to be edited, so another is never overwritten."""
    manifest = plan.manifest(settings)
    assert manifest is not None, "it is prepared first"
    images = Images.load(plan.store, manifest, settings, "train")
    rows = images.index_N.tolist()
    columns = {"row": rows, "class": [manifest.class_names[label] for label in images.labels_N.tolist()]}
    if images.domains_N is not None:
        columns["domain"] = [manifest.domain_names[domain] for domain in images.domains_N.tolist()]
    places = places_of(plan.store, [Twins(row, 0) for row in rows], manifest, settings)
    columns["image"] = [place for place, _ in places]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    content = text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark
    if (path := path.expanduser()).is_file() and path.read_bytes() != content:
        raise InputError(f"{path} exists already, and is left as it is. Give another folder with --out.")
    write_file(path, content)
