"""A report in the terminal."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clsweep.report.compute import Compute
from clsweep.report.grid import TextTable
from clsweep.report.model import Report
from clsweep.report.text import appendix_grids, conclusions, failure_lines, grids, warnings
from clsweep.report.typeset import plain

_FAILURES_SHOWN = 10
_GAP = 2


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


def print_appendix(report: Report, console: Console) -> None:
    for grid in appendix_grids(report):
        print_grid(grid, console)
    console.print(f"\n{Compute(report).statement()}")


def print_grid(grid: TextTable, console: Console) -> None:
    console.print(f"\n{plain(grid.title, grid.formulas)}", style="bold")
    if grid.groups:
        for number, part in enumerate(
            grid.split(lambda own: sum(_widths(own)) + _GAP * (len(own.headings) - 1), console.width)
        ):
            console.print(Text("\n" * bool(number)) + Text("\n").join(_grouped(part)))
    else:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        head, *body = _texts(grid)
        for index, heading in enumerate(head):
            table.add_column(heading, justify="right" if index and not grid.is_prose else "left", overflow="fold")
        for row in body:
            table.add_row(*row)
        console.print(table, soft_wrap=False)
    for line in filter(None, [grid.caption, *grid.footnotes]):
        console.print(plain(line, grid.formulas), style="dim")


def _texts(grid: TextTable) -> list[list[Text]]:
    """The headings, and then the rows."""
    lines = [[Text(plain(heading, grid.formulas)) for heading in grid.headings]]
    for at, row in enumerate(grid.rows):
        style = "dim" if at in grid.details else ""
        lines.append([Text(plain(cell.text, grid.formulas), "bold" if cell.is_best else style) for cell in row])
        lines[-1][0].pad_left(_GAP if at in grid.details else 0)
    return lines


def _widths(grid: TextTable) -> list[int]:
    widths = [max(text.cell_len for text in column) for column in zip(*_texts(grid), strict=True)]
    for heading, columns in (span for level in reversed(range(len(grid.groups))) for span in grid.spans(level)):
        needed = cell_len(plain(heading, grid.formulas)) + 2 + _GAP
        widths[columns[0]] += max(0, needed - sum(widths[at] + _GAP for at in columns))
    return widths


def _grouped(grid: TextTable) -> Iterator[Text]:
    """Rich's tables have no cell that spans columns."""
    widths, gap = _widths(grid), Text(" " * _GAP)
    for level in range(len(grid.groups)):
        headings = [Text(" " * widths[0])]
        for heading, columns in grid.spans(level):
            headings.append(Text(f" {plain(heading, grid.formulas)} "))
            headings[-1].align("center", sum(widths[at] + _GAP for at in columns) - _GAP, "─")
        yield gap.join(headings)
    for number, line in enumerate(_texts(grid)):
        for at, (text, width) in enumerate(zip(line, widths, strict=True)):
            (text.pad_left if at else text.pad_right)(width - text.cell_len)
        yield gap.join(line)
        if number == 0:
            yield Text("─" * (sum(widths) + _GAP * (len(widths) - 1)))


def print_failures(report: Report, console: Console) -> None:
    failed = report.with_status("failed")
    if failed:
        console.print(f"\nFailed runs: {len(failed)}. `clsweep show RUN_ID` prints a whole traceback.", style="red")
    for line in failure_lines(report, _FAILURES_SHOWN):
        console.print(f"  {line}")
