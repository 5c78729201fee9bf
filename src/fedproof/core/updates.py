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
        if "squared_distances" in vars(self):
            part.squared_distances = self.squared_distances[np.ix_(positions, positions)]
        return part

    def scaled(self, factors: Array) -> "Updates":
        from .derived import Scaled

        return Scaled(self, factors)

    def mixed(self, shares: Array, ids: Array) -> "Updates":
        """A weighted mean of these updates for each row of `shares`, which sums to 1."""
        from .derived import Mixed

        return Mixed(self, shares, ids)

    def joined_by(self, sent: Tensor, ids: Array, sizes: Array) -> "Updates":
        """These updates and further clients', who send a row each or all one vector. The latter costs no copy."""
        from .derived import Joined

        if sent.ndim == 1:
            return Joined(self, Copies(sent, len(ids)), ids, sizes)
        return Updates.of(self.followed_by(sent), np.append(self.ids, ids), np.append(self.sizes, sizes))

    def followed_by(self, rows: Tensor) -> Tensor:
        return self._rows.followed_by(rows)

    def dot(self, vector: Tensor) -> Array:
        return self._rows.dot(vector)

    def squared_distances_to(self, point: Tensor) -> Array:
        return self._rows.squared_distances_to(point)

    def accepted(self, value: Any, author: str, rows: int | None = None) -> Tensor:
        """What a user's code returned, as one update or as `rows` of them."""
        shapes = [(self.d,), *([(rows, self.d)] if rows else [])]
        if getattr(value, "shape", None) not in shapes:
            found = tuple(value.shape) if hasattr(value, "shape") else type(value).__name__
            found = f"{found}; take its .values" if isinstance(value, tuple) and hasattr(value, "values") else found
            raise InputError(f"{author} should return a tensor of shape {' or '.join(map(str, shapes))}, not {found}")
        return torch.as_tensor(value).detach().to(self.zeros())

    def zeros(self) -> Tensor:
        return self.weighted_sum(np.zeros(self.n))

    def weighted_sum(self, weights: Array) -> Tensor:
        return self._rows.weighted_sum(np.asarray(weights, np.float64))

    def weighted_sums(self, weights: Array) -> Tensor:
        """A sum for each row of `weights`."""
        return self._rows.weighted_sums(weights)

    def sign_sums(self) -> Tensor:
        return self._rows.sign_sums()

    def sign_counts(self, columns: slice) -> Array:
        """Each update's numbers of positive and negative values among these columns."""
        return self._rows.sign_counts(columns)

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
        return self._rows.window_mean(trim, self.n - trim)

    def central_mean(self, keep: int) -> Tensor:
        """Each coordinate's mean over the `keep` values nearest its median."""
        return self._rows.central_mean(keep)

    @property
    def _sample_step(self) -> int:
        return self.d // _SAMPLED_COLUMNS | 1
