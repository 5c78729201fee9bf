"""Reductions over chosen rows of a matrix, in plain torch. This is the path for a GPU.

Results as long as a row stay on the matrix's device. Results with an entry per row are NumPy float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .jit import Array

_BLOCK = 1 << 24  # values copied at a time


@dataclass(frozen=True)
class Copies:
    """`count` further rows, all equal to `vector`."""

    vector: Tensor
    count: int


class Rows:
    def __init__(self, storage: Tensor, index: Array) -> None:
        self.storage, self.index = storage, index

    def take(self, positions: Array) -> "Rows":
        return type(self)(self.storage, self.index[positions])

    def matrix(self) -> Tensor:
        return self.followed_by(self.storage[:0])

    def sample(self, step: int) -> Array:
        """Every `step`-th column, on the host."""
        return self.storage[:, ::step].cpu().numpy()[self.index]

    def squared_distances_to(self, point: Tensor | None) -> Array:
        if len(self.index) == 0:
            return np.empty(0)
        gaps = (block.double() - (0 if point is None else point[part]) for part, block in self._blocks())
        return torch.stack([gap.square().sum(dim=1) for gap in gaps]).sum(dim=0).cpu().numpy()

    def squared_distances(self) -> Array:
        gram = self.storage.new_zeros(len(self.index), len(self.index), dtype=torch.float64)
        for _, block in self._blocks():
            centred = block.double().sub_(block.median(dim=0).values)  # a shared offset would cancel every digit
            gram.addmm_(centred, centred.T)
        halves = gram.diagonal() - gram
        return (halves + halves.T).clamp_(min=0).cpu().numpy()

    def dot(self, vector: Tensor) -> Array:
        parts = [block.double() @ vector[part].double() for part, block in self._blocks()]
        return torch.stack(parts).sum(dim=0).cpu().numpy()

    def weighted_sum(self, weights: Array) -> Tensor:
        factors, used = self._on_device(weights), self._on_device(weights != 0)  # 0 times NaN would be NaN
        return torch.cat([factors[used] @ block[used].double() for _, block in self._blocks()]).to(self.storage.dtype)

    def weighted_sums(self, weights: Array) -> Tensor:
        """A sum for each row of `weights`."""
        factors = self._on_device(weights).to(self.storage.dtype)
        return torch.cat([factors @ block for _, block in self._blocks()], dim=1)

    def sign_sums(self) -> Tensor:
        return torch.cat([block.sign().sum(dim=0) for _, block in self._blocks()])

    def sign_counts(self, columns: slice) -> Array:
        """Each row's positive and negative values among these columns."""
        values = self.storage[self._on_device(self.index), columns]
        return torch.stack([(values > 0).sum(dim=1), (values < 0).sum(dim=1)], dim=1).cpu().numpy()

    def followed_by(self, others: Tensor) -> Tensor:
        out = self._new(len(self.index) + len(others))
        torch.index_select(self.storage, 0, self._on_device(self.index), out=out[: len(self.index)])
        out[len(self.index) :] = others
        return out

    def scaled(self, factors: Array) -> Tensor:
        column = self._on_device(factors)[:, None]
        return torch.cat([(block * column).to(block.dtype) for _, block in self._blocks()], dim=1)

    def mix(self, edges: Array, weights: Array, own: Array, models: Tensor, changes: Tensor) -> Tensor:
        """Row v is own[v] * (models[v] + changes[v]), plus weights[e] times row u for each edge e = (u, v)."""
        n, values = len(own), self._on_device(weights).to(models.dtype)
        matrix = torch.sparse_coo_tensor(self._on_device(edges.T[::-1].copy()), values, (n, n), check_invariants=False)
        return (matrix @ self.matrix()).addcmul_(models + changes, self._on_device(own).to(models.dtype)[:, None])

    def moments(self) -> Tensor:
        """Each column's mean and sample standard deviation, which is 0 for a single row."""
        correction = min(1, len(self.index) - 1)
        parts = [torch.std_mean(block.double(), dim=0, correction=correction)[::-1] for _, block in self._blocks()]
        return torch.cat([torch.stack(part) for part in parts], dim=1).to(self.storage.dtype)

    def extremes(self) -> Tensor:
        """Each column's smallest and largest value."""
        return torch.cat([torch.stack(block.aminmax(dim=0)) for _, block in self._blocks()], dim=1)

    def window_mean(self, low: int, high: int, copies: Copies | None = None) -> Tensor:
        """Each column's mean over ranks low:high."""
        means = [block[low:high].double().mean(dim=0) for block in self._sorted(copies)]
        return torch.cat(means).to(self.storage.dtype)

    def central_mean(self, keep: int, copies: Copies | None = None) -> Tensor:
        """Each column's mean over the `keep` values nearest its median."""
        means = []
        for block in self._sorted(copies):
            n = len(block)
            first = (block[(n - 1) // 2] - block[: n - keep] > block[keep:] - block[n // 2]).sum(dim=0)
            ranks = first + torch.arange(keep, device=block.device)[:, None]
            means.append(block.gather(0, ranks).double().mean(dim=0))
        return torch.cat(means).to(self.storage.dtype)

    def _new(self, rows: int) -> Tensor:
        return self.storage.new_empty(rows, self.storage.shape[1])

    def _on_device(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self.storage.device)

    def _blocks(self) -> Iterator[tuple[slice, Tensor]]:
        index, step = self._on_device(self.index), max(1, _BLOCK // len(self.index))
        for start in range(0, self.storage.shape[1], step):
            yield slice(start, start + step), self.storage[index, start : start + step]

    def _sorted(self, copies: Copies | None) -> Iterator[Tensor]:
        for part, block in self._blocks():
            if copies:
                block = torch.cat([block, copies.vector[part].expand(copies.count, -1)])
            yield block.sort(dim=0).values
