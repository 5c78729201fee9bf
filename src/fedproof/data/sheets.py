"""Reading a table file into named columns of text."""

import csv
import gzip
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from fedproof.core.errors import InputError, describe, suggestion
from fedproof.kernels.jit import Array

from .encoding import numbers

TEXT = np.dtypes.StringDType()
MAX_BYTES = 2 * 10**9
_SEPARATORS = "\t;|, "  # of two that fit equally well the earlier wins: commas also occur in numbers
_INDEXES = {"unnamed: 0", "__index_level_0__"}  # what pandas calls row numbers
_HEAD = 100  # rows
_CHUNK = 500  # rows; with many more alive at once, the garbage collector takes longer than the parser


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, Array]  # by name, as `folded` spells it
    names: dict[str, str]  # the same names as the file spells them
    rows: Array  # each row's number in the file
    _parsed: dict[tuple[str, str], Array] = field(default_factory=dict)

    def column(self, name: str) -> Array:
        if folded(name) not in self.columns:
            raise InputError(f"{self.path} has no column {name!r}; {suggestion(name, self.names.values())}")
        return self.columns[folded(name)]

    def numbers(self, name: str, decimal: str) -> Array:
        if (key := (folded(name), decimal)) not in self._parsed:
            self._parsed[key] = numbers(self.column(name), decimal)
        return self._parsed[key]

    def blank(self, name: str, rows: Array) -> None:
        self.column(name)[rows] = ""
        for decimal in ".,":
            self._parsed.pop((folded(name), decimal), None)

    def mistake(self, name: str, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, row {self.rows[row]}, column {self.names[folded(name)]!r}: {problem}")


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def read(
    path: Path, landmark: str | None, names: Sequence[str] | None, encoding: str, optional: str | None = None
) -> Sheet:
    """The header is the first row that holds `landmark`, so titles do no harm. With `names` there need be none."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:.0f} GB; save it as npz")
        grid = np.strings.strip(_grid(path, landmark, encoding))
    except UnicodeError as error:
        raise InputError(
            f'{path} is not {encoding} text; save it as UTF-8, or set encoding = "cp1252" or "utf-16"'
        ) from error
    except InputError:
        raise
    except Exception as error:  # each reader has errors of its own
        raise InputError(f"can't read {path} ({describe(error)})") from error
    filled = grid != ""
    rows = np.flatnonzero(filled.any(axis=1))
    if len(rows) == 0:
        raise InputError(f"{path} is empty")
    headers = [row for row in rows[:_HEAD] if _holds(grid[row], landmark) and filled[row].sum() > (grid.shape[1] > 1)]
    if headers and all(_holds(grid[headers[0]], name) for name in names or () if name != optional):
        header, rows = grid[headers[0]].tolist(), rows[rows > headers[0]]
        rows = rows[(grid != grid[headers[0]]).any(axis=1)[rows]]  # files that were joined repeat it
    elif names:
        present = [name for name in names if name != optional or len(names) <= grid.shape[1]]
        header = [*present, *[""] * (grid.shape[1] - len(present))]
    else:
        cells = filter(None, grid[rows[filled[rows[:_HEAD]].sum(axis=1).argmax()]].tolist())
        raise InputError(
            f"{path} has no column {landmark!r}; {suggestion(landmark or '', cells)}"
            " (if it has no header, give `columns`)"
        )
    body = np.isin(np.arange(len(grid)), rows)  # a mask copies text several times as fast as numbers do
    return _named(path, header, [column[body] for column in grid.T], rows + 1)


def _named(path: Path, header: list[str], columns: list[Array], rows: Array) -> Sheet:
    if len(rows) == 0 or len(header) > len(columns):
        raise InputError(f"{path} has {len(rows):,} rows of {len(columns)} cells, for {len(header)} columns")
    for name, count in Counter(map(folded, filter(None, header))).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}; rename one")
    for place, name in enumerate(header):
        # A first column without a name is the row index that pandas and R write.
        if place and not name and (stray := columns[place] != "").any():
            row = stray.argmax()
            raise InputError(f"{path}, row {rows[row]}: {columns[place][row]!r} is in a column that has no name")
    names = {folded(name): name for name in header if name and folded(name) not in _INDEXES}
    return Sheet(path, {key: columns[header.index(name)] for key, name in names.items()}, names, rows)


def _holds(row: Iterable[object], landmark: str | None) -> bool:
    return landmark is not None and any(folded(str(cell)) == folded(landmark) for cell in row)


def _grid(path: Path, landmark: str | None, encoding: str) -> Array:
    match path.suffix.lower():
        case ".parquet":
            import duckdb

            table = duckdb.connect().read_parquet(str(path)).select("coalesce(columns(*)::varchar, '')")
            names = duckdb.connect().read_parquet(str(path)).columns
            return np.vstack([np.array(names, TEXT), np.array(list(table.fetchnumpy().values()), TEXT).T])
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            from python_calamine import CalamineWorkbook

            book = CalamineWorkbook.from_path(path)
            sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
            fitting = [rows for rows in sheets if any(_holds(row, landmark) for row in rows[:_HEAD])]
            if len(fitting) > 1:
                raise InputError(f"{len(fitting)} sheets of {path} have a column {landmark!r}; save each on its own")
            return _padded([[str(cell) for cell in row] for row in (fitting or sheets)[0]])
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as file:
        head = list(islice(file, _HEAD))
        separator = max(_SEPARATORS, key=lambda separator: _evenly_split(head, separator))
        separator = "\x1f" if head and _holds(head[:1], landmark) else separator  # a file of one column
        file.seek(0)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        chunks = [_padded(chunk) for chunk in iter(lambda: list(islice(reader, _CHUNK)), [])] or [_padded([])]
    grid, start = np.zeros((sum(map(len, chunks)), max(chunk.shape[1] for chunk in chunks)), TEXT, order="F"), 0
    for chunk in chunks:
        grid[start : (start := start + len(chunk)), : chunk.shape[1]] = chunk
    return grid


def _evenly_split(lines: list[str], separator: str) -> int:
    """How many of the lines this separator cuts into the same number of cells."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) > 1)
    return max(widths.values(), default=0) // (2 if separator == " " else 1)


def _padded(rows: list[list[str]]) -> Array:
    columns = list(zip_longest(*rows, fillvalue=""))
    return np.array(columns, TEXT).reshape(len(columns), len(rows)).T
