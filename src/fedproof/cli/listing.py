"""`fedproof list` in the terminal."""

from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedproof.reporting.words import setting
from fedproof.runs.catalogue import Entry


def show(entries: list[Entry]) -> None:
    console = Console()
    if len({entry.name for entry in entries}) == 1:
        for entry in entries:
            _describe(entry, console)
        return
    for kind, members in groupby(entries, key=lambda entry: entry.kind):
        console.print(Text(kind, "bold"))
        console.print(_grid([(entry.name, entry.description.partition("\n")[0]) for entry in members]), "")
    console.print("`fedproof list NAME` shows the keys of one.")


def _describe(entry: Entry, console: Console) -> None:
    console.print(Text(f"{entry.name} ({entry.kind})", "bold"))
    for paragraph in entry.description.split("\n\n"):
        console.print(Text(" ".join(paragraph.split()) + "\n"))
    rows = []
    for option in entry.options:
        default = "" if option.default in (None, {}) else f" Default: {setting(option.default)}."
        rows.append((option.key, option.description + (" Required." if option.required else default)))
    console.print(_grid(rows))


def _grid(rows: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", no_wrap=True, min_width=16)
    for name, description in rows:
        grid.add_row(Text(f"  {name}"), Text(description))
    return grid
