"""The main table of each kind of study, for the terminal and the page alike."""

from dataclasses import dataclass
from itertools import groupby

from fedproof.core.records import AuditSummary, Average, Outcome, Study, SweepSummary

from .words import setting


@dataclass(frozen=True)
class Figure:
    """An accuracy in a table."""

    accuracy: float | None
    spread: float | None = None
    diverged: bool = False
    labels: dict[str, object] | None = None  # of the runs behind it
    reason: str | None = None

    @classmethod
    def of(cls, average: Average, labels: dict[str, object]) -> "Figure":
        return cls(average.accuracy, average.spread, average.status == "diverged", labels, average.reason)

    def __str__(self) -> str:
        return "n/a" if self.accuracy is None else f"{100 * self.accuracy:.1f}{'*' * self.diverged}"


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str | Figure]]

    @property
    def footnote(self) -> str | None:
        diverged = any(isinstance(entry, Figure) and entry.diverged for row in self.rows for entry in row)
        return "* diverged with at least one seed" if diverged else None


def main_table(study: Study) -> Table:
    match study.summary:
        case Outcome() as outcome:
            pairs = zip(outcome.classes, outcome.class_accuracy, strict=True)
            return Table(
                "Test accuracy by class (%)", ["class", "accuracy"], [[name, Figure(value)] for name, value in pairs]
            )
        case AuditSummary() as audit:
            return _heat_map(audit)
        case SweepSummary() as sweep:
            keys = [key for axis in sweep.axes for key in axis]
            rows: list[list[str | Figure]] = [
                [
                    *(setting(row.settings.get(key)) for key in keys),
                    Figure.of(row, row.settings),
                    "" if row.spread is None else f"{100 * row.spread:.1f}",
                    str(row.seeds),
                ]
                for row in sweep.rows
            ]
            return Table("Test accuracy (%)", [*keys, "accuracy", "spread", "seeds"], rows)


def _heat_map(audit: AuditSummary) -> Table:
    by_rule = {rule: list(cells) for rule, cells in groupby(audit.cells, key=lambda cell: cell.rule)}
    standings = {standing.rule: standing for standing in audit.ranking}
    rows: list[list[str | Figure]] = []
    for rule in standings | by_rule:  # the ranked ones first, in their order
        figures = {cell.attack: Figure.of(cell, {"rule": rule, "attack": cell.attack}) for cell in by_rule[rule]}
        rows.append(
            [rule, figures[standings[rule].worst_attack] if rule in standings else Figure(None), *figures.values()]
        )
    return Table("Test accuracy (%) by rule and attack", ["rule", "worst", *figures], rows)
