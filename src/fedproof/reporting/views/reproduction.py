"""Our figures beside published ones, and which claims hold."""

from typing import Any

from fedproof.core.summaries import Comparison, Finding, Measured, Reproduction

from ..figures import ACCURACY, ERROR, Charts, Line, charts
from ..tables import Figure, Table
from ..words import counted
from .base import View


class ReproductionView(View):
    summary: Reproduction

    def answer(self) -> list[str]:
        found, held = self.summary, sum(finding.holds for finding in self.summary.findings)
        tally = f"{held} of {counted(len(found.findings), 'claim')} {'holds' if held == 1 else 'hold'}"
        lines = [f"{tally if found.findings else 'No claim was tested'}, at {self._scale}.", f"{found.title}."]
        if found.untested:
            lines.append(f"Not tested, since runs are lacking: {'; '.join(found.untested)}.")
        return lines + [f"The part {part} was left out: {reason}." for part, reason in found.left_out.items()]

    def method(self) -> list[str]:
        reduced = [f"In {part}: {'; '.join(cuts)}." for part, cuts in self.summary.reduced.items() if cuts]
        opening = "These settings differ from the study's own." if reduced else "Nothing was reduced."
        return [f"The source is {self.summary.citation}.", *filter(None, [self.summary.caveat]), opening, *reduced]

    def table(self) -> Table:
        return self._claims(all_checks=False)

    def terminal_tables(self) -> list[Table]:
        return [*self._comparisons(), *[self.table()] * bool(self.summary.findings)]

    def page_tables(self) -> list[Table]:
        return [*[self._claims(all_checks=True)] * bool(self.summary.findings), *self._comparisons()]

    def rows(self) -> list[dict[str, Any]]:
        return [{"table": table.name} | dict(cell) for table in self.summary.tables for cell in table.cells]

    def plots(self) -> list[Charts]:
        return [
            charts({table.title: _lines(table)}, table.across, marked=True, y_label=_measure(table))
            for table in self.summary.tables
            if table.across
        ]

    @property
    def _scale(self) -> str:
        found = self.summary
        return f"{found.scale} scale" + ", with changes" * (found.scale == "paper" and any(found.reduced.values()))

    def _comparisons(self) -> list[Table]:
        return [_side_by_side(table, self._scale) for table in self.summary.tables]

    def _claims(self, all_checks: bool) -> Table:
        """The terminal has room only for the checks that fail."""

        def tests(finding: Finding) -> str:
            return "\n".join(f"{check.test}." for check in finding.checks if all_checks or not check.holds)

        rows = [[each.claim, "holds" if each.holds else "fails", tests(each)] for each in self.summary.findings]
        note = "A claim holds if all of its tests do. table[row | column] is a figure of ours from the tables below."
        return Table("Claims", ["claim", "result", "tests" if all_checks else "failed tests"], rows, note, prose=True)


def _side_by_side(table: Comparison, scale: str) -> Table:
    def entry(cell: Measured | None) -> str | Figure:
        if table.is_share:
            return Figure(cell.ours, cell.spread, bad=table.bad, published=cell.published) if cell else Figure(None)
        return f"{cell.ours:.2f}" + ("" if cell.published is None else f" ({cell.published:g})") if cell else "n/a"

    cells = {(cell.row, cell.column): cell for cell in table.cells}
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    legend = ["%"] * table.is_share + [scale]
    legend += ["published in brackets"] * any(cell.published is not None for cell in table.cells)
    return Table(
        f"{table.name}: {table.title} ({'; '.join(legend)})",
        [table.across or "", *columns],
        [[row, *(entry(cells.get((row, column))) for column in columns)] for row in rows],
        "± is the standard deviation of the values that were averaged."
        * (table.is_share and any(cell.spread is not None for cell in table.cells)),
    )


def _lines(table: Comparison) -> dict[str, Line]:
    rows = {row: [cell for cell in table.cells if cell.row == row] for row in (cell.row for cell in table.cells)}
    return {row: Line([_number(c.column) for c in cells], [c.ours for c in cells]) for row, cells in rows.items()}


def _number(column: str) -> float:
    return int(column) if column.isdecimal() else float(column)


def _measure(table: Comparison) -> str:
    return "clients" if not table.is_share else ERROR if table.bad else ACCURACY
