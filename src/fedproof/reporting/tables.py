"""Tables, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedproof.core.summaries import AuditCell


@dataclass(frozen=True)
class Figure:
    """An accuracy in a table."""

    accuracy: float | None
    spread: float | None = None
    diverged: bool = False
    labels: dict[str, object] | None = None  # of the runs behind it
    reason: str | None = None
    bad: bool = False  # a high value is bad
    failed: bool = False
    published: float | None = None

    @classmethod
    def of(cls, cell: AuditCell) -> "Figure":
        return cls(*cell.ranked, cell.status == "diverged", cell.labels, cell.reason, failed=cell.status == "failed")

    def __str__(self) -> str:
        if self.accuracy is None:
            return "failed" if self.failed else "n/a"
        beside = "" if self.published is None else f" ({100 * self.published:.4g})"
        return f"{100 * self.accuracy:.1f}{'*' * self.diverged}{beside}"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Figure]]
    note: str = ""  # for the page
    prose: bool = False  # its last column holds sentences

    @property
    def footnote(self) -> str | None:
        diverged = any(isinstance(entry, Figure) and entry.diverged for row in self.rows for entry in row)
        return "* diverged with at least one seed" if diverged else None


@dataclass(frozen=True)
class Grid:
    """A small matrix over classes, with values from -1 to 1."""

    title: str
    names: Sequence[str]
    values: Sequence[Sequence[float]]
