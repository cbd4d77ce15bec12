"""A report in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clsweep.report.model import Report
from clsweep.report.text import TextTable, conclusions, failure_lines, grids, warnings

_FAILURES_SHOWN = 10


def plain_console(**options: object) -> Console:
    """Users' text is never read as markup, and lines are never cut to fit a log file."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, **options)  # type: ignore[arg-type]


def print_report(report: Report, console: Console) -> None:
    for grid in grids(report):
        print_grid(grid, console)
    for line in conclusions(report):
        console.print(line)
    for warning in warnings(report):
        console.print(f"\nNote: {warning}", style="yellow")
    print_failures(report, console)


def print_grid(grid: TextTable, console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid.headings):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(cell.text, style="bold" if cell.is_best else "") for cell in row))
    console.print(f"\n{grid.title}", style="bold")
    console.print(table, soft_wrap=False)
    for line in filter(None, [grid.caption, *grid.footnotes]):
        console.print(line, style="dim")


def print_failures(report: Report, console: Console) -> None:
    failed = report.with_status("failed")
    if failed:
        console.print(f"\nFailed runs: {len(failed)}. Details are in {report.plan.store}/failures.", style="red")
    for line in failure_lines(report, _FAILURES_SHOWN):
        console.print(f"  {line}")
