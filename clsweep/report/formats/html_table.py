"""A grid as an HTML table."""

from markupsafe import Markup, escape

from clsweep.report.grid import TextCell, TextTable
from clsweep.report.typeset import tagged


def html_text(text: str, formulas: frozenset[str]) -> Markup:
    return Markup(tagged(text, formulas, lambda piece: str(escape(piece))))


def html_table(grid: TextTable) -> Markup:
    def element(tag: str, text: str, attributes: str = "") -> str:
        return f"<{tag}{attributes}>{html_text(text, grid.formulas)}</{tag}>"

    def group(heading: str, columns: range) -> str:
        return element("th", heading, f' class="group" scope="colgroup" colspan="{len(columns)}"')

    def value(cell: TextCell) -> str:
        kind = ' class="gaps"' if cell.has_gaps else ' class="prose"' if grid.is_prose else ""
        return f"<td{kind}>{element('strong', cell.text)}</td>" if cell.is_best else element("td", cell.text, kind)

    head = ["<td></td>" + "".join(group(*span) for span in grid.spans(level)) for level in range(len(grid.groups))]
    head.append("".join(element("th", heading, ' scope="col"') for heading in grid.headings))
    lines = ["<table><thead>", *(f"<tr>{line}</tr>" for line in head), "</thead><tbody>"]
    for at, (label, *cells) in enumerate(grid.rows):
        start = '<tr class="detail">' if at in grid.details else "<tr>"
        lines.append("".join([start, element("th", label.text, ' scope="row"'), *map(value, cells), "</tr>"]))
    return Markup("\n".join([*lines, "</tbody></table>"]))
