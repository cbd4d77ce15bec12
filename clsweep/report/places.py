"""Where each run stands in a report."""

from collections import defaultdict

from clsweep.report.model import Report
from clsweep.runs.run import Run


def placed_runs(report: Report) -> list[tuple[Run, dict[str, str]]]:
    """Each run with its `table`, `row` and `column`, once for each cell that shows it.

    So the runs of one place are just those behind its score. A run in no cell has the table `trials` or `untuned`.
    """
    cells = defaultdict(list)
    for table in report.tables:
        for r, c in table.places():
            for run in table.runs[r][c]:
                cells[run.key].append(
                    {"table": table.name, "row": table.rows[r].label, "column": table.columns[c].label}
                )

    def elsewhere(run: Run) -> dict[str, str]:
        labels = {kind: report.labels[run.key].get(kind, "") for kind in ("row", "column")}
        return {"table": "trials" if run.validation else "untuned", **labels}

    return [(run, place) for run in report.runs for place in cells.get(run.key) or [elsewhere(run)]]
