"""The orders that a user gives in a file. What a file holds goes into the settings, and its path does not."""

import re
from pathlib import Path

from clsweep.errors import InputError
from clsweep.experiment.sheets import read_rows, split_at_header

_NAME_HEADINGS = ("class", "classes", "class name", "class names", "name", "names", "label", "labels", "class order")
_NUMBER_HEADINGS = ("class id", "class number", "class index", "id", "number", "index")


def read_class_order(path: Path) -> tuple[str, ...]:
    """Names or numbers, in a column or in a row. Of several columns, a heading picks one."""
    rows = read_rows(path)
    text = " ".join(cell for row in rows for cell in row.cells)
    if re.fullmatch(r"[\[(]?[\d\s,]+[\])]?", text):  # as Python and NumPy print a list
        return tuple(re.findall(r"\d+", text))
    headings = (*_NAME_HEADINGS, *_NUMBER_HEADINGS)
    header, below = split_at_header(rows, headings) if len(rows) > 1 else ([], rows)
    if header:
        column = header.index(next(heading for heading in headings if heading in header))
        entries = [row.cells[column] for row in below]
    else:
        entries = [cell for row in rows for cell in row.cells]
    if not any(entries):
        raise InputError(f"{path} names no class.")
    return tuple(re.sub(r"^(\d+)\.0+$", r"\1", entry) for entry in entries if entry)
