"""The warning that a learner's features are nearly the same for every image."""

from clsweep.report.model import Report
from clsweep.report.phrases import joined, listed, quoted

#: The mean cosine between the features of different classes' images, from which they count as collapsed.
#: L2P on DINOv2-S ends near chance at 0.87, and learners that learn end at 0.8 or less.
COLLAPSED_SIMILARITY = 0.85


def is_collapsed(similarity: float | None) -> bool:
    return similarity is not None and similarity >= COLLAPSED_SIMILARITY


def collapse_note(report: Report) -> str | None:
    """One for the whole report. A configuration that stands in several tables is named once."""
    named: dict[str, str] = {}
    for table in report.tables:
        for r, row in enumerate(table.rows):
            for c, column in enumerate(table.columns):
                if is_collapsed(similarity := table.similarities[r][c]):
                    label = joined(row.label, column.label if len(table.columns) > 1 else "")
                    where = f" in {quoted(table.title)}" if len(report.tables) > 1 else ""
                    named.setdefault(table.runs[r][c][0].configuration, f"{quoted(label)}{where} ({similarity:.2f})")
    if not named:
        return None
    return (
        f"Features have collapsed for {listed(list(named.values()))}. The number is the mean cosine between test"
        f" images of different classes, and at {COLLAPSED_SIMILARITY} or more the head can hardly tell the images"
        " apart. Try another backbone, such as timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, or a lower train.lr"
        " if the learner trains its backbone; see docs/results.md."
    )
