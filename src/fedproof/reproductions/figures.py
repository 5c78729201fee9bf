"""Measured figures by name, and tests on them that put themselves into words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from fedproof.core.records import Outcome, Run
from fedproof.core.settings import Table
from fedproof.core.summaries import Check, Comparison, Finding, Measured
from fedproof.runs.result import Result
from fedproof.studies.averages import spread_of

ALIKE = 0.03  # where a source finds no difference, ours may be this large

Cell = tuple[object, object, float | None]  # a row, a column and a value


@dataclass(frozen=True)
class Term:
    """A figure of ours, or a difference of two. Tests on one that was not measured are None."""

    name: str
    value: float | None
    published: float | None
    is_share: bool

    def __sub__(self, other: "Term") -> "Term":
        value, published = (
            None if a is None or b is None else a - b
            for a, b in [(self.value, other.value), (self.published, other.published)]
        )
        return Term(f"{self.name} - {other.name}", value, published, self.is_share)

    def __abs__(self) -> "Term":
        return replace(self, name=f"the size of {self.name}", value=self.value and abs(self.value), published=None)

    def at_least(self, bar: float, why: str = "") -> Check | None:
        return None if self.value is None else self._check(f"at least {self._shown(bar)}{why}", self.value >= bar)

    def at_most(self, bar: float) -> Check | None:
        return None if self.value is None else self._check(f"at most {self._shown(bar)}", self.value <= bar)

    def is_half_the_published(self) -> Check | None:
        """An effect counts as reproduced from half its published size."""
        return None if self.published is None else self.at_least(self.published / 2, " (half the published)")

    def _check(self, bar: str, holds: bool) -> Check:
        assert self.value is not None
        return Check(
            test=f"{self.name} should be {bar}, and is {self._shown(self.value)}", measured=self.value, holds=holds
        )

    def _shown(self, value: float) -> str:
        return f"{100 * value:z.1f}" if self.is_share else f"{value:z.2f}"


class Sheet:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def __getitem__(self, place: tuple[object, object]) -> Term:
        table, (row, column) = self._comparison, map(str, place)
        cell = next((cell for cell in table.cells if (cell.row, cell.column) == (row, column)), None)
        name = f"{table.name}[{row} | {column}]"
        return Term(name, cell.ours if cell else None, cell.published if cell else None, table.is_share)


@dataclass(frozen=True)
class Claim:
    text: str
    checks: Iterable[Check | None]

    def finding(self) -> Finding | None:
        """None if it depends on a figure that is lacking."""
        wanted = list(self.checks)
        made = list(filter(None, wanted))
        holds = all(check.holds for check in made)
        return None if holds and made != wanted else Finding(claim=self.text, holds=holds, checks=made)


class Lab:
    """The finished parts of a study, and the tables that are made of them."""

    def __init__(self, results: Mapping[str, list[Result]], published: Table) -> None:
        self._results, self._published, self.tables = results, published, list[Comparison]()

    def results(self, part: str) -> list[Result]:
        return self._results.get(part, [])

    def runs(self, part: str) -> Iterator[tuple[Run, Outcome]]:
        return ((run, run.outcome) for result in self.results(part) for run in result.runs if run.outcome)

    def sheet(
        self, name: str, title: str, cells: Iterable[Cell], *, bad: bool = False, is_share: bool = True,
        across: str | None = None,
    ) -> Sheet:  # fmt: skip
        """Cells in one place, such as those of several seeds, are averaged. With `across` it is also drawn."""
        values = defaultdict(list)
        for row, column, value in cells:
            if value is not None:
                values[str(row), str(column)].append(value)
        theirs = self._published.get(name, {})
        measured = [
            Measured(
                row=row,
                column=column,
                ours=fmean(each),
                spread=spread_of(each),
                published=theirs.get(row, {}).get(column),
            )
            for (row, column), each in values.items()
        ]
        table = Comparison(name=name, title=title, cells=measured, is_share=is_share, bad=bad, across=across)
        self.tables += [table] * bool(measured)
        return Sheet(table)


Judge = Callable[[Lab], Iterable[Claim]]


def name_in(component: str | Table) -> str:
    return component if isinstance(component, str) else component["name"]
