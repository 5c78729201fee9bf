"""Tables as people keep them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import InputError
from fedproof.core.settings import OneOrMore
from fedproof.kernels.jit import Array

from . import sheets
from .assembly import Tags, assemble
from .dataset import Dataset
from .encoding import Categorical, Encoder, Numeric, numbers
from .files import Files, FromFiles
from .sheets import TEXT, Sheet, folded

Names = Annotated[tuple[str, ...], OneOrMore]
Values = Annotated[tuple[str | int | float, ...], OneOrMore]

_MISSING = ["?", "-", "--", "", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "\\n"]
_MAX_CATEGORIES = 200


class Table(FromFiles):
    """CSV, TSV, Parquet or xlsx, with a row for each example.

    Numbers are standardised and text is one-hot encoded, both from the training rows alone.
    """

    name: ClassVar[str] = "table"

    label: str
    """The column to predict."""
    client: str | None = None
    """The column that names each row's site. Left out: each file is a site."""
    group: str | None = None
    """A column, such as the patient, whose rows all stay on one side of the test split."""
    columns: Names | None = None
    """The names of all columns, for files without a header."""
    drop: Names = ()
    """Columns to leave out, such as ids and dates."""
    categorical: Names = ()
    """Columns whose numbers are codes. Columns of text need no mention."""
    classes: dict[str, Values] | None = None
    """Merges labels into classes, as in { healthy = 0, ill = [1, 2, 3] }."""
    missing: Values = ()
    """What marks a missing cell, beside an empty one, ?, -, NA, N/A, NaN and null."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed only if the numbers leave it in doubt."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    def read(self, main: Files, test: Files, trusted: Files) -> Dataset:
        sites = main | test | trusted
        read = {path: self._sheet(path, self.label) for path in sites}
        everything = list(read.values())
        names = self._input_columns(everything[0])
        for sheet in everything[1 : len(main)]:
            for name in self._input_columns(sheet):
                everything[0].column(name)
        decimals = [self._decimal(sheet, names) for sheet in everything]
        coded = set(map(folded, self.categorical))
        table = {
            name: self._values(everything, decimals, name, False if folded(name) in coded else None) for name in names
        }

        def inputs(rows: Array) -> tuple[Tensor, Encoder]:
            kinds = [Categorical if values.dtype == TEXT else Numeric for values in table.values()]
            encoder = Encoder(
                columns=[kind.fitted(name, table[name][rows]) for kind, name in zip(kinds, table, strict=True)]
            )
            return torch.from_numpy(encoder.encode(table)), encoder

        spellings: dict[str, str] = {}
        tags = [
            self._tags([read[path] for path in files], files, spellings) if files else None
            for files in (main, test, trusted)
        ]
        assert tags[0]
        return assemble(inputs, tags[0], *tags[1:])

    def encode(self, path: Path, encoder: Encoder) -> Tensor:
        """New rows as the model's inputs. They need no label."""
        sheet = self._sheet(path, encoder.columns[0].name)
        decimal = self._decimal(sheet, [column.name for column in encoder.columns])
        table = {c.name: self._values([sheet], [decimal], c.name, isinstance(c, Numeric)) for c in encoder.columns}
        return torch.from_numpy(encoder.encode(table))

    def _sheet(self, path: Path, landmark: str) -> Sheet:
        sheet = sheets.read(path, landmark, self.columns, self.encoding)
        markers = {*_MISSING, *(_canonical(str(marker)) for marker in self.missing)}
        for key, cells in sheet.columns.items():
            if self.missing or not np.isfinite(numbers(cells[cells != ""], ".")).all():
                distinct, places = np.unique(cells, return_inverse=True)
                absent = np.array([_canonical(cell) in markers for cell in distinct.tolist()])[places]
                sheet.columns[key] = np.where(absent, "", cells)
        return sheet

    def _input_columns(self, sheet: Sheet) -> list[str]:
        others = [self.label, *filter(None, (self.client, self.group)), *self.drop]
        for name in (*others, *self.categorical):
            sheet.column(name)
        names = [sheet.names[key] for key in sorted(sheet.names) if key not in map(folded, others)]
        if not names:
            raise InputError(f"{sheet.path} has no columns left to learn from")
        return names

    def _decimal(self, sheet: Sheet, names: Sequence[str]) -> str:
        """The mark under which more cells are numbers."""
        columns = {name: sheet.column(name) for name in names}
        if self.decimal or not any((np.strings.find(cells, ",") >= 0).any() for cells in columns.values()):
            return self.decimal or "."
        point, comma = (np.array([numbers(cells, mark) for cells in columns.values()]) for mark in ".,")
        if (lead := np.isfinite(comma).sum() - np.isfinite(point).sum()) == 0:
            for column, row in np.argwhere(np.isfinite(point + comma) & (point != comma))[:1]:
                readings = f"{columns[names[column]][row]!r} may be {point[column, row]:g} or {comma[column, row]:g}"
                raise sheet.mistake(names[column], row, f'{readings}; set decimal = "." or ","')
        return "," if lead > 0 else "."

    def _values(self, parts: list[Sheet], decimals: list[str], name: str, numeric: bool | None) -> Array:
        """Floats or text. A column is numeric if most of its cells are, and then all must be."""
        values = [numbers(sheet.column(name), decimal) for sheet, decimal in zip(parts, decimals, strict=True)]
        joined = np.concatenate(values)
        if np.isfinite(joined).sum() >= np.isinf(joined).sum() if numeric is None else numeric:
            for sheet, found in zip(parts, values, strict=True):
                for row in np.flatnonzero(np.isinf(found))[:1]:
                    advice = "correct it, add it to `missing`, or list the column in `categorical`"
                    raise sheet.mistake(name, row, f"{sheet.column(name)[row]!r} is not a number; {advice}")
            return joined
        distinct, places = np.unique(np.concatenate([sheet.column(name) for sheet in parts]), return_inverse=True)
        if numeric is None and len(distinct) > min(_MAX_CATEGORIES, max(20, len(places) // 3)):
            sample = f"its {len(distinct):,} different texts, such as {distinct[-1]!r}, look like ids, dates or units"
            advice = "make them plain numbers, or list the column in `drop` or `categorical`"
            raise InputError(f"column {name!r} of {parts[0].path}: {sample}; {advice}")
        return np.array([_canonical(cell) for cell in distinct.tolist()], TEXT)[places]

    def _tags(self, parts: list[Sheet], files: Files, spellings: dict[str, str]) -> Tags:
        def named(column: str | None, merged: dict[str, Values] | None = None) -> Array | None:
            if column is None or any(folded(column) not in sheet.columns for sheet in parts):
                return None
            return np.concatenate([_names_in(sheet, column, merged, spellings) for sheet in parts])

        labels, sites = named(self.label, self.classes), named(self.client)
        if sites is None and all(files.values()):
            sites = np.repeat(list(map(str, files.values())), [len(sheet.rows) for sheet in parts])
        assert labels is not None
        return Tags(labels, sites, named(self.group))


def _names_in(sheet: Sheet, column: str, merged: dict[str, Values] | None, spellings: dict[str, str]) -> Array:
    """Labels, sites or groups. "Ill" and "ill " are one name, spelt in the way that is met most."""
    cells, places = np.unique(sheet.column(column), return_inverse=True)
    keys = [_canonical(cell) for cell in cells.tolist()]
    known = {_canonical(str(value)): name for name, values in (merged or {}).items() for value in values}
    for place, key in enumerate(keys):
        if not key or (merged and key not in known):
            problem = (
                f"{cells[place]!r} is in none of `classes`" if key else "it is missing; fill it in or delete the row"
            )
            raise sheet.mistake(column, int((places == place).argmax()), problem)
    for place in np.argsort(-np.bincount(places), kind="stable").tolist():
        plain = (
            keys[place] if np.isfinite(numbers(cells[place : place + 1], "."))[0] else " ".join(cells[place].split())
        )
        spellings.setdefault(f"{column}/{keys[place]}", plain)
    return np.array([known[key] if merged else spellings[f"{column}/{key}"] for key in keys])[places]


def _canonical(cell: str) -> str:
    """One spelling for "Yes" and "yes", and for "1" and "1.0"."""
    whole, mark, fraction = cell.replace(",", ".").partition(".")
    return (
        whole
        if mark and whole.removeprefix("-").isdecimal() and fraction in ("0", "00")
        else folded(cell).removesuffix(".")
    )
