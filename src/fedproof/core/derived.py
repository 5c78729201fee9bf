"""Updates that follow from others. Each answers what it can from its source's geometry, without a matrix of its own."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels.cpu_rows import rows_of
from fedproof.kernels.jit import Array
from fedproof.kernels.rows import Copies, Rows

from .updates import Updates


class _Derived(Updates):
    _base: Updates

    @cached_property
    def _rows(self) -> Rows:  # type: ignore[override]
        return rows_of(self.matrix)

    @property
    def d(self) -> int:
        return self._base.d


class Scaled(_Derived):
    def __init__(self, base: Updates, factors: Array) -> None:
        self._base, self._factors, self.ids, self.sizes = base, factors, base.ids, base.sizes
        self._is_mild = bool(factors.min(initial=1) > 0.05 * factors.max(initial=0))  # or shortcuts lose digits

    @property
    def matrix(self) -> Tensor:
        return self._base._rows.scaled(self._factors)

    @cached_property
    def norms(self) -> Array:
        return self._base.norms * np.abs(self._factors)

    @cached_property
    def squared_distances(self) -> Array:
        if not self._is_mild:
            return self._rows.squared_distances()
        a, weighted = self._factors, self._factors * self._base.norms**2
        stretch = np.subtract.outer(a, a) * np.subtract.outer(weighted, weighted)
        return (np.outer(a, a) * self._base.squared_distances + stretch).clip(0)

    def squared_distances_to(self, point: Tensor) -> Array:
        return (self.norms**2 - 2 * self.dot(point) + Updates.of(point[None]).norms ** 2).clip(0)

    def columns(self, places: Tensor) -> Tensor:
        values = self._base.columns(places)
        return (values * torch.tensor(self._factors, device=values.device).view(-1, *[1] * places.ndim)).to(values)

    def take(self, positions: Array) -> Updates:
        return Scaled(self._base.take(positions), self._factors[positions])

    def scaled(self, factors: Array) -> Updates:
        return Scaled(self._base, self._factors * factors)

    def dot(self, vector: Tensor) -> Array:
        return self._base.dot(vector) * self._factors

    def weighted_sum(self, weights: Array) -> Tensor:
        return self._base.weighted_sum(weights * self._factors)

    def weighted_sums(self, weights: Array) -> Tensor:
        return self._base.weighted_sums(weights * self._factors) if self._is_mild else super().weighted_sums(weights)


class Mixed(_Derived):
    """Weighted means of the source's rows. They are nobody's, so their ids only number them."""

    def __init__(self, base: Updates, shares: Array, ids: Array) -> None:
        self._base, self._shares, self.ids, self.sizes = base, shares, ids, shares @ base.sizes

    @property
    def matrix(self) -> Tensor:
        return self._base.weighted_sums(self._shares)

    @cached_property
    def squared_distances(self) -> Array:
        if "squared_distances" not in vars(self._base):
            return self._rows.squared_distances()
        shares = torch.from_numpy(self._shares)
        means = (shares @ torch.from_numpy(self._base.squared_distances) @ shares.T).numpy()
        halves = means - means.diagonal()
        return ((halves + halves.T) / 2).clip(0)

    def dot(self, vector: Tensor) -> Array:
        return self._shares @ self._base.dot(vector)

    def weighted_sum(self, weights: Array) -> Tensor:
        return self._base.weighted_sum(weights @ self._shares)


class Joined(_Derived):
    """The source's rows, then copies of one vector."""

    _copies: Copies

    def __init__(self, base: Updates, copies: Copies, ids: Array, sizes: Array) -> None:
        self.ids, self.sizes = np.concatenate([base.ids, ids]), np.concatenate([base.sizes, sizes])
        self._base, self._copies, self._newcomer = base, copies, Updates.of(copies.vector[None])

    @property
    def matrix(self) -> Tensor:
        return self._base.followed_by(self._copies.vector.expand(self._copies.count, -1))

    @cached_property
    def norms(self) -> Array:
        return self._extended(self._base.norms, self._newcomer.norms)

    @cached_property
    def squared_distances(self) -> Array:
        old, table = self._base.n, np.pad(self._base.squared_distances, (0, self._copies.count))
        table[old:, :old] = self._base.squared_distances_to(self._copies.vector)
        table[:old, old:] = table[old:, :old].T
        return table

    @cached_property
    def column_sample(self) -> Array:
        return self._extended(self._base.column_sample, self._newcomer.column_sample)

    def columns(self, places: Tensor) -> Tensor:
        return torch.cat(
            [self._base.columns(places), self._copies.vector[places].expand(self._copies.count, *places.shape)]
        )

    def take(self, positions: Array) -> Updates:
        old, new = positions[positions < self._base.n], positions[positions >= self._base.n]
        if len(old) and np.array_equal(positions[: len(old)], old):
            part = self._base.take(old)
            return part.joined_by(self._copies.vector, self.ids[new], self.sizes[new]) if len(new) else part
        return super().take(positions)

    def scaled(self, factors: Array) -> Updates:
        old, new = factors[: self._base.n], factors[self._base.n :]
        if (new != new[0]).any():
            return super().scaled(factors)
        base = self._base if (old == 1).all() else self._base.scaled(old)
        return base.joined_by(self._newcomer.weighted_sum(new[:1]), self.ids[len(old) :], self.sizes[len(old) :])

    def dot(self, vector: Tensor) -> Array:
        return self._extended(self._base.dot(vector), self._newcomer.dot(vector))

    def squared_distances_to(self, point: Tensor) -> Array:
        return self._extended(self._base.squared_distances_to(point), self._newcomer.squared_distances_to(point))

    def weighted_sum(self, weights: Array) -> Tensor:
        old, new = weights[: self._base.n], weights[self._base.n :]
        return self._base.weighted_sum(old).add_(self._newcomer.weighted_sum(new.sum(keepdims=True)))

    def weighted_sums(self, weights: Array) -> Tensor:
        old, new = weights[:, : self._base.n], torch.from_numpy(weights[:, self._base.n :].sum(axis=1))
        return self._base.weighted_sums(old).addr_(new.to(self._copies.vector), self._copies.vector)

    def sign_sums(self) -> Tensor:
        return self._base.sign_sums().add_(self._copies.vector.sign(), alpha=self._copies.count)

    def sign_counts(self, columns: slice) -> Array:
        return self._extended(self._base.sign_counts(columns).T, self._newcomer.sign_counts(columns).T).T

    def trimmed_mean(self, trim: int) -> Tensor:
        return self._base._rows.window_mean(trim, self.n - trim, self._copies)

    def central_mean(self, keep: int) -> Tensor:
        return self._base._rows.central_mean(keep, self._copies)

    def _extended(self, old: Array, new: Array) -> Array:
        return np.concatenate([old, new.repeat(self._copies.count, axis=-1)], axis=-1)
