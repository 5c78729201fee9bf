"""A round's updates, and their geometry."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels.cpu_rows import rows_of
from fedproof.kernels.jit import Array
from fedproof.kernels.rows import Copies, Rows

from .errors import InputError

_SAMPLED_COLUMNS = 256


class Updates:
    """n updates of d values, each a client's model minus the one it received.

    Geometry is computed once, when first asked for. Vectors of d values are tensors on the updates' device;
    anything with an entry per client is a NumPy array. The next round reuses the memory, so keep
    `matrix` rather than this object.
    """

    def __init__(self, rows: Rows, ids: Array, sizes: Array) -> None:
        self._rows = rows
        self.ids = ids
        self.sizes = sizes  # each client's number of examples

    @staticmethod
    def of(matrix: Tensor, ids: Array | None = None, sizes: Array | None = None) -> "Updates":
        n = len(matrix)
        return Updates(rows_of(matrix), np.arange(n) if ids is None else ids, np.ones(n) if sizes is None else sizes)

    @property
    def n(self) -> int:
        return len(self.ids)

    @property
    def d(self) -> int:
        return self._rows.storage.shape[1]

    @property
    def matrix(self) -> Tensor:
        """A copy of all updates, as an (n, d) tensor."""
        return self._rows.matrix()

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(self._rows.squared_distances_to(None))

    @cached_property
    def squared_distances(self) -> Array:
        return self._rows.squared_distances()

    @cached_property
    def column_sample(self) -> Array:
        """A few hundred evenly spaced columns, as rows. An odd step avoids following a layer's shape."""
        return np.ascontiguousarray(self._rows.sample(self._sample_step).T)

    def columns(self, places: Tensor) -> Tensor:
        """Each update's values at these places."""
        return self._rows.storage[:, places][self._rows.index]

    def take(self, positions: Array) -> "Updates":
        """Some of the updates, without copying them."""
        part = Updates(self._rows.take(positions), self.ids[positions], self.sizes[positions])
        if "norms" in vars(self):
            part.norms = self.norms[positions]
        return part

    def scaled(self, factors: Array) -> "Updates":
        return _Scaled(self, factors)

    def joined_by(self, vector: Tensor, ids: Array, sizes: Array) -> "Updates":
        """These updates followed by further clients who all send `vector`. Only their rows cost anything."""
        return _Joined(self, Copies(vector, len(ids)), ids, sizes)

    def dot(self, vector: Tensor) -> Array:
        return self._rows.dot(vector)

    def squared_distances_to(self, point: Tensor) -> Array:
        return self._rows.squared_distances_to(point)

    def accepted(self, value: Any, author: str, rows: int | None = None) -> Tensor:
        """What a user's code returned, as one update or as `rows` of them."""
        shapes = [(self.d,), *([(rows, self.d)] if rows else [])]
        if getattr(value, "shape", None) not in shapes:
            found = tuple(value.shape) if hasattr(value, "shape") else type(value).__name__
            raise InputError(f"{author} should return a tensor of shape {' or '.join(map(str, shapes))}, not {found}")
        return torch.as_tensor(value).detach().to(self.zeros())

    def zeros(self) -> Tensor:
        return self.weighted_sum(np.zeros(self.n))

    def weighted_sum(self, weights: Array) -> Tensor:
        return self._rows.weighted_sum(np.asarray(weights, np.float64))

    def moments(self) -> tuple[Tensor, Tensor]:
        """Each coordinate's mean and sample standard deviation."""
        mean, deviation = self._rows.moments()
        return mean, deviation

    def extremes(self) -> tuple[Tensor, Tensor]:
        """Each coordinate's smallest and largest value."""
        low, high = self._rows.extremes()
        return low, high

    def trimmed_mean(self, trim: int) -> Tensor:
        """Each coordinate's mean without its `trim` smallest and `trim` largest values."""
        return self._rows.window_mean(trim, self.n - trim, self._copies)

    def central_mean(self, keep: int) -> Tensor:
        """Each coordinate's mean over the `keep` values nearest its median."""
        return self._rows.central_mean(keep, self._copies)

    _copies: Copies | None = None

    @property
    def _sample_step(self) -> int:
        return self.d // _SAMPLED_COLUMNS | 1


class _Scaled(Updates):
    """Norms and sums need no scaled copy, so it is made only for the rest."""

    def __init__(self, base: Updates, factors: Array) -> None:
        self._base, self._factors, self.ids, self.sizes = base, factors, base.ids, base.sizes

    @cached_property
    def _rows(self) -> Rows:  # type: ignore[override]
        return rows_of(self.matrix)

    @property
    def matrix(self) -> Tensor:
        return self._base._rows.scaled(self._factors)

    @property
    def d(self) -> int:
        return self._base.d

    @cached_property
    def norms(self) -> Array:
        return self._base.norms * np.abs(self._factors)

    def scaled(self, factors: Array) -> Updates:
        return _Scaled(self._base, self._factors * factors)

    def dot(self, vector: Tensor) -> Array:
        return self._base.dot(vector) * self._factors

    def weighted_sum(self, weights: Array) -> Tensor:
        return self._base.weighted_sum(weights * self._factors)


class _Joined(Updates):
    _copies: Copies

    def __init__(self, base: Updates, copies: Copies, ids: Array, sizes: Array) -> None:
        self.ids, self.sizes = np.concatenate([base.ids, ids]), np.concatenate([base.sizes, sizes])
        self._base, self._copies, self._newcomer = base, copies, Updates.of(copies.vector[None])

    @cached_property
    def _rows(self) -> Rows:  # type: ignore[override]
        return self._base._rows

    @property
    def d(self) -> int:
        return self._base.d

    @property
    def matrix(self) -> Tensor:
        return torch.cat([self._base.matrix, self._copies.vector.expand(self._copies.count, -1)])

    @cached_property
    def norms(self) -> Array:
        return self._extended(self._base.norms, self._newcomer.norms)

    @cached_property
    def squared_distances(self) -> Array:
        old, table = self._base.n, np.zeros((self.n, self.n))
        table[:old, :old] = self._base.squared_distances
        table[old:, :old] = self._rows.squared_distances_to(self._copies.vector)
        table[:old, old:] = table[old:, :old].T
        return table

    @cached_property
    def column_sample(self) -> Array:
        return self._extended(self._base.column_sample, self._newcomer.column_sample)

    def columns(self, places: Tensor) -> Tensor:
        return self.matrix[:, places]

    def take(self, positions: Array) -> Updates:
        old, new = positions[positions < self._base.n], positions[positions >= self._base.n]
        if len(old) and np.array_equal(positions[: len(old)], old):
            part = self._base.take(old)
            return part.joined_by(self._copies.vector, self.ids[new], self.sizes[new]) if len(new) else part
        return self._whole().take(positions)

    def scaled(self, factors: Array) -> Updates:
        old, new = factors[: self._base.n], factors[self._base.n :]
        if (new != new[0]).any():
            return self._whole().scaled(factors)
        vector = self._newcomer.weighted_sum(new[:1])
        return self._base.scaled(old).joined_by(vector, self.ids[len(old) :], self.sizes[len(old) :])

    def joined_by(self, vector: Tensor, ids: Array, sizes: Array) -> Updates:
        return self._whole().joined_by(vector, ids, sizes)

    def dot(self, vector: Tensor) -> Array:
        return self._extended(self._base.dot(vector), self._newcomer.dot(vector))

    def squared_distances_to(self, point: Tensor) -> Array:
        return self._extended(self._base.squared_distances_to(point), self._newcomer.squared_distances_to(point))

    def weighted_sum(self, weights: Array) -> Tensor:
        old, new = weights[: self._base.n], weights[self._base.n :]
        return self._base.weighted_sum(old).add_(self._copies.vector, alpha=float(new.sum()))

    def moments(self) -> tuple[Tensor, Tensor]:
        return self._whole().moments()

    def extremes(self) -> tuple[Tensor, Tensor]:
        return self._whole().extremes()

    def _whole(self) -> Updates:
        return Updates.of(self.matrix, self.ids, self.sizes)

    def _extended(self, old: Array, new: Array) -> Array:
        return np.concatenate([old, new.repeat(self._copies.count, axis=-1)], axis=-1)
