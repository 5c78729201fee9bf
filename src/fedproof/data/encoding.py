"""From a table's columns to a model's inputs."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from fedproof.core.records import Record
from fedproof.kernels.jit import Array

Columns = Mapping[str, Array]  # of floats or of text

_COMMA = re.compile(r"[-+]?(\d{1,3}([. \u00a0\u202f]\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?")
_POINT = re.compile(r"[-+]?(\d{1,3}([, '\u00a0\u202f]\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?")


class Numeric(Record):
    """Standardised. A missing value becomes the mean."""

    name: str
    mean: float
    scale: float

    @classmethod
    def fitted(cls, name: str, values: Array) -> "Numeric":
        known = values[~np.isnan(values)]
        with np.errstate(over="ignore", invalid="ignore"):
            mean, scale = (known.mean(), known.std()) if len(known) else (0, 0)
        if not np.isfinite(scale):  # values beyond any model's range
            mean, scale = 0, 0
        return cls(name=name, mean=mean, scale=scale if scale > 1e-12 * abs(mean) else 1)

    @property
    def features(self) -> list[str]:
        return [self.name]

    @property
    def units(self) -> list[float]:
        return [1 / self.scale]

    def encode(self, values: Array) -> Array:
        standardised = (values[None] - self.mean) / self.scale
        standardised[np.isnan(standardised)] = 0
        return standardised


class Categorical(Record):
    """One input for each value. A missing or unknown value sets none."""

    name: str
    values: list[str]

    @classmethod
    def fitted(cls, name: str, values: Array) -> "Categorical":
        return cls(name=name, values=sorted(set(values.tolist()) - {""}))

    @property
    def features(self) -> list[str]:
        return [f"{self.name} = {value}" for value in self.values]

    @property
    def units(self) -> list[float]:
        return [0.0] * len(self.values)

    def encode(self, values: Array) -> Array:
        return values == np.array(self.values, values.dtype)[:, None]


class Encoder(Record):
    columns: list[Numeric | Categorical]

    @classmethod
    def fitted(cls, table: Columns, rows: Array) -> "Encoder":
        kinds = {name: Numeric if values.dtype.kind == "f" else Categorical for name, values in table.items()}
        return cls(columns=[kind.fitted(name, table[name][rows]) for name, kind in kinds.items()])

    @property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def units(self) -> list[float]:
        """How far each input moves when its column rises by 1. A category does not."""
        return [unit for column in self.columns for unit in column.units]

    def encode(self, table: Columns, rows: Array | slice = slice(None)) -> Array:
        """Columns give a row for each feature, since turning all at once is faster than filling column by column."""
        features = np.vstack([column.encode(table[column.name][rows]) for column in self.columns], dtype=np.float32)
        return np.ascontiguousarray(features.T)


def columns_of(matrix: Array) -> Columns:
    return {str(place): column for place, column in enumerate(matrix.T.astype(np.float64))}


def numbers(cells: Array, decimal: str) -> Array:
    """NaN for a cell that is empty, and infinity for one that is no number."""
    if decimal == ".":
        with suppress(ValueError):
            values, filled = np.full(len(cells), np.nan), cells != ""
            values[filled] = np.nan_to_num(cells[filled].astype(np.float64), nan=np.inf, posinf=np.inf, neginf=np.inf)
            return values
    texts, places = distinct(cells)
    return np.array([_number(text, decimal) for text in texts])[places]


def distinct(cells: Array) -> tuple[list[str], Array]:
    """The different texts in order, and each cell's place among them. `np.unique` sorts all cells, which is slow."""
    texts = cells.tolist()
    places = {text: place for place, text in enumerate(sorted(set(texts)))}
    return list(places), np.fromiter(map(places.__getitem__, texts), np.int64, len(texts))


def _number(cell: str, decimal: str) -> float:
    cell = cell.replace("\u2212", "-")
    if not (re.search(r"^\D*\d", cell) and (_COMMA if decimal == "," else _POINT).fullmatch(cell)):
        return np.inf if cell else np.nan
    try:
        return float(re.sub(rf"[^-+\deE{decimal}]", "", cell).replace(",", "."))
    except ValueError:
        return np.inf
