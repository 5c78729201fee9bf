"""Tables as people keep them."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import InputError
from fedproof.kernels.jit import Array

from .assembly import assemble
from .dataset import Dataset
from .encoding import Columns, Encoder, Numeric, distinct
from .files import Files
from .labelled import Labelled, Names, canonical
from .sheets import TEXT, Sheet, folded

_MAX_CATEGORIES = 200


class Table(Labelled):
    """CSV, TSV, Parquet or xlsx, with a row for each example.

    Numbers are standardised and text is one-hot encoded, both from the training rows alone.
    """

    name: ClassVar[str] = "table"

    drop: Names = ()
    """Columns to leave out, such as ids and dates."""
    categorical: Names = ()
    """Columns whose numbers are codes. Columns of text need no mention."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed only if the numbers leave it in doubt."""

    def read(self, main: Files, test: Files, trusted: Files) -> Dataset:
        everything, tags = self.read_labelled(main, test, trusted)
        names = self._input_columns(everything[0])
        for sheet in everything[1 : len(main)]:
            for name in self._input_columns(sheet):
                everything[0].column(name)
        decimals = [self._decimal(sheet, names) for sheet in everything]
        for name in names if self.decimal and len(everything) > 1 else ():
            marks = [{m for m in ".," if (np.strings.find(sheet.column(name), m) >= 0).any()} for sheet in everything]
            if {"."} in marks and {","} in marks:
                raise InputError(f"column {name!r} has decimal points in some files and commas in others; use one")
        coded = set(map(folded, self.categorical))
        table = {
            name: self._values(everything, decimals, name, False if folded(name) in coded else None) for name in names
        }

        def inputs(rows: Array) -> tuple[Tensor, Encoder]:
            encoder = Encoder.fitted(table, rows)
            return torch.from_numpy(encoder.encode(table)), encoder

        return assemble(inputs, *tags, columns=table)

    def new_rows(self, path: Path, encoder: Encoder | None) -> Tensor:
        assert encoder
        return torch.from_numpy(encoder.encode(self.new_columns(path, encoder)))

    def new_columns(self, path: Path, encoder: Encoder) -> Columns:
        sheet = self.sheet(path, encoder.columns[0].name)
        decimal = self._decimal(sheet, [column.name for column in encoder.columns])
        return {c.name: self._values([sheet], [decimal], c.name, isinstance(c, Numeric)) for c in encoder.columns}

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
        point, comma = (np.array([sheet.numbers(name, mark) for name in names]) for mark in ".,")
        if (lead := np.isfinite(comma).sum() - np.isfinite(point).sum()) == 0:
            for column, row in np.argwhere(np.isfinite(point + comma) & (point != comma))[:1]:
                readings = f"{columns[names[column]][row]!r} may be {point[column, row]:g} or {comma[column, row]:g}"
                raise sheet.mistake(names[column], row, f'{readings}; set decimal = "." or ","')
        return "," if lead > 0 else "."

    def _values(self, parts: list[Sheet], decimals: list[str], name: str, numeric: bool | None) -> Array:
        """Floats or text. If a file has mostly numbers in a column, or many different ones, all must be numbers."""
        values = [sheet.numbers(name, decimal) for sheet, decimal in zip(parts, decimals, strict=True)]
        joined = np.concatenate(values)
        plain = [np.isfinite(found).sum() >= max(1, np.isinf(found).sum()) for found in values]
        measured = len(np.unique(joined[np.isfinite(joined)][:10_000])) >= 10
        if (any(plain) or measured or not np.isinf(joined).any()) if numeric is None else numeric:
            for sheet, found in zip(parts, values, strict=True):
                for row in np.flatnonzero(np.isinf(found))[:1]:
                    advice = "correct it, add it to `missing`, or list the column in `categorical`"
                    raise sheet.mistake(name, row, f"{sheet.column(name)[row]!r} is not a number; {advice}")
            return joined
        texts, places = distinct(np.concatenate([sheet.column(name) for sheet in parts]))
        with_units = sum(cell[:1].isdecimal() for cell in texts) > 20
        if numeric is None and (with_units or len(texts) > min(_MAX_CATEGORIES, max(20, len(places) // 3))):
            sample = f"its {len(texts):,} different texts, such as {texts[-1]!r}, look like ids, dates or units"
            advice = "make them plain numbers, or list the column in `drop` or `categorical`"
            raise InputError(f"column {name!r} of {parts[0].path}: {sample}; {advice}")
        return np.array([canonical(cell) for cell in texts], TEXT)[places]
