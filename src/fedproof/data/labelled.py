"""The columns that say what a row is: its label, site and group."""

from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from fedproof.core.errors import InputError
from fedproof.core.settings import OneOrMore
from fedproof.kernels.jit import Array

from . import sheets
from .assembly import Tags
from .encoding import distinct, numbers
from .files import Files, FromFiles
from .sheets import Sheet, folded

Names = Annotated[tuple[str, ...], OneOrMore]
Values = Annotated[tuple[str | int | float, ...], OneOrMore]

_MISSING = ["?", "-", "--", "", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "\\n"]


class Labelled(FromFiles):
    """Files with a row for each example, and columns that label it."""

    label: str
    """The column to predict."""
    client: str | None = None
    """The column that names each row's site. Left out: each file is a site."""
    group: str | None = None
    """A column, such as the patient, whose rows all stay on one side of the test split."""
    columns: Names | None = None
    """The names of all columns, for files without a header."""
    classes: dict[str, Values] | None = None
    """Merges labels into classes, as in { healthy = 0, ill = [1, 2, 3] }."""
    missing: Values = ()
    """What marks a missing cell, beside an empty one, ?, -, NA, N/A, NaN and null."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    def read_labelled(self, main: Files, test: Files, trusted: Files) -> tuple[list[Sheet], list[Any]]:
        """Every file's sheet, and the `Tags` of the main, test and trusted rows."""
        read, spellings = {path: self.sheet(path, self.label) for path in main | test | trusted}, dict[str, str]()
        for path, name in [*product(main, [self.client]), *product(main | test, [self.group])]:
            read[path].column(name or self.label)
        self._check_labels([read[path] for path in main])
        parts = [([read[path] for path in files], files) for files in (main, test, trusted)]
        return list(read.values()), [self._tags(own, files, spellings) if files else None for own, files in parts]

    def sheet(self, path: Path, landmark: str) -> Sheet:
        optional = None if landmark == self.label else self.label  # new rows need no label
        sheet = sheets.read(path, landmark, self.columns, self.encoding, optional)
        markers = {*_MISSING, *(canonical(str(marker)) for marker in self.missing)}
        naming = set(map(folded, filter(None, (self.client, self.group))))  # a site may well be called NA
        for key, cells in sheet.columns.items():
            if key in naming or (key == folded(self.label) and (cells == "+").any()):
                continue
            if self.missing or np.isinf(sheet.numbers(key, ".")).any():
                texts, places = distinct(cells)
                sheet.blank(key, np.array([canonical(text) in markers for text in texts])[places])
        return sheet

    def _check_labels(self, parts: list[Sheet]) -> None:
        if self.classes:
            return
        sets = [set(map(canonical, set(sheet.column(self.label).tolist()))) for sheet in parts]
        for sheet, own in zip(parts, sets, strict=True):
            values = numbers(np.array(list(own), sheets.TEXT), ".")
            if (values[np.isfinite(values)] % 1 > 0).sum() > 10:
                raise InputError(f"{self.label!r} of {sheet.path} holds measurements, not classes; bin them first")
            if (
                len(own) > 1
                and any(len(other) > 1 and not own & other for other in sets)
                and len(set().union(*sets)) <= 6
            ):
                found = f"{sheet.path} has the labels {sorted(own)}, and another file has none of these"
                raise InputError(f"{found}; say in `classes` which mean the same")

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
    cells, places = distinct(sheet.column(column))
    keys, values = [canonical(cell) for cell in cells], numbers(np.array(cells, sheets.TEXT), ".")
    known = {canonical(str(value)): name for name, group in (merged or {}).items() for value in group}
    for place, key in enumerate(keys):
        if not key or (merged and key not in known):
            problem = (
                f"{cells[place]!r} is in none of `classes`" if key else "it is missing; fill it in or delete the row"
            )
            raise sheet.mistake(column, int((places == place).argmax()), problem)
    for place in np.argsort(-np.bincount(places), kind="stable").tolist():
        plain = keys[place] if np.isfinite(values[place]) else " ".join(cells[place].split())
        spellings.setdefault(f"{column}/{keys[place]}", plain)
    return np.array([known[key] if merged else spellings[f"{column}/{key}"] for key in keys])[places]


def canonical(cell: str) -> str:
    """One spelling for "Yes" and "yes", and for "1" and "1.0"."""
    whole, mark, fraction = cell.replace(",", ".").partition(".")
    return (
        whole
        if mark and whole.removeprefix("-").isdecimal() and fraction in ("0", "00")
        else folded(cell).removesuffix(".")
    )
