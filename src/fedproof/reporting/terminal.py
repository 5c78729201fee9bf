"""A study in the terminal."""

import io

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from fedproof.core.summaries import Study

from .tables import Figure, Table
from .views import view_of


def show(study: Study, console: Console) -> None:
    view = view_of(study)
    tables = view.terminal_tables()
    for table in tables:
        _print(table, console)
    headline, *details = view.answer()
    for line in filter(None, [*(table.footnote for table in tables[:1]), *view.method()]):
        console.print(Text(line, "dim"))
    console.print(Text(f"\n{headline}", "bold"))
    for line in details + view.failures():
        console.print(Text(line))
    if code := view.code():
        console.print(Text(f"\nTo deploy it on Flower:\n{code}"), soft_wrap=True)


def _print(table: Table, console: Console) -> None:
    console.print(Text(table.title, "italic"))
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, padding=0)
    for name, first in zip(table.columns, table.rows[0], strict=True):
        grid.add_column(Text(name.replace("(", "\n(")), justify="right" if isinstance(first, Figure) else "left")
    for row in table.rows:
        grid.add_row(*(Text(str(entry)) for entry in row))
    # A table that is too wide runs past the edge, which is better than losing digits.
    if not table.prose:
        grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    console.print(grid, crop=False, width=None)


def as_text(study: Study) -> str:
    buffer = io.StringIO()
    show(study, Console(file=buffer, width=120, force_jupyter=False, color_system=None))
    return buffer.getvalue()
