"""Measuring clients against each other."""

import numpy as np

from fedproof.core.records import Evidence
from fedproof.kernels.jit import Array


def quantiles(table: Array, level: float) -> Array:
    """Of each row's known values, as a column."""
    return np.array([[np.quantile(known, level) if len(known := row[np.isfinite(row)]) else np.nan] for row in table])


def totals(evidence: Evidence, values: Array) -> Array:
    """Each client's sum of a table that has an entry for each update."""
    return np.bincount(evidence["ids"].ravel(), values.ravel(), len(evidence["sizes"]))
