"""The note on features that are so alike that accuracy has suffered."""

from statistics import fmean

from clsweep.report.footnotes import help_at_test
from clsweep.report.model import Report, stream_key
from clsweep.report.phrases import joined, listed, quoted
from clsweep.report.scores import ScoredTable
from clsweep.report.typeset import plain
from clsweep.runs.run import Run

#: The mean cosine between the features of different classes' images, from which they count as alike.
#: L2P on DINOv2-S ends near chance at 0.87. It is no proof alone: heads also reach 92% on features as alike.
COLLAPSED_SIMILARITY = 0.85
#: Accuracy has suffered if it gains less over chance than this share of what the best row with unlike features
#: gains on the same stream or, with no such row, of what a perfect score would.
_SHARE_OF_THE_BEST, _SHARE_OF_PERFECT = 2 / 3, 1 / 3


def collapsed_cells(report: Report, table: ScoredTable) -> list[tuple[int, int]]:
    """By row and column."""
    alike = {(r, c) for r, c in table.places() if (table.similarities[r][c] or 0) >= COLLAPSED_SIMILARITY}
    best: dict[str, float] = {}
    for r, c in table.places() if alike else ():
        runs = table.runs[r][c]
        if (r, c) not in alike and not help_at_test(runs[0]) and (gain := _gain(report, runs)) is not None:
            stream = stream_key(runs[0])
            best[stream] = max(gain, best.get(stream, gain))

    def has_suffered(runs: list[Run]) -> bool:
        gain, rival = _gain(report, runs), best.get(stream_key(runs[0]))
        return gain is not None and gain < (_SHARE_OF_PERFECT if rival is None else _SHARE_OF_THE_BEST * rival)

    return [(r, c) for r, c in sorted(alike) if has_suffered(table.runs[r][c])]


def collapse_note(report: Report) -> str | None:
    """One for the whole report. A configuration that stands in several tables is named once."""
    named: dict[str, str] = {}
    for table in report.tables:
        for r, c in collapsed_cells(report, table):
            label = quoted(joined(table.row_names[r], table.column_names[c] if len(table.columns) > 1 else ""))
            where = f" in {quoted(table.title)}" if len(report.tables) > 1 else ""
            name = plain(f"{label}{where} ({table.similarities[r][c]:.2f})", table.formulas)
            named.setdefault(table.runs[r][c][0].configuration, name)
    if not named:
        return None
    return (
        f"Features have collapsed for {listed(list(named.values()))}. Accuracy is low, and the head can hardly tell"
        " the images apart. The number is the mean cosine between test images of different classes. Try another"
        " backbone, or a lower train.lr if the learner trains its backbone; see docs/results.md."
    )


def _gain(report: Report, runs: list[Run]) -> float | None:
    """The last accuracy, from 0 at chance to 1 for a perfect score."""
    scores = [score for run in runs if (score := report.metrics(run).get("a_last")) is not None]
    if not scores or (manifest := report.plan.manifest(runs[0].dataset)) is None:
        return None
    chance = 100 / max(2, len(manifest.kept_counts(runs[0].dataset, "train")))
    return (fmean(scores) - chance) / (100 - chance)
