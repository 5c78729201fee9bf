"""The reductions of `Rows`, by compiled kernels on all cores."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from . import distances, matmul, ranks, sums
from .devices import has_kernels
from .jit import Array, aligned
from .rows import Copies, Rows
from .simd import LANES, WIDE
from .threads import cut, spread

_PIECE = 1 << 20  # values whose reading is worth waking a thread for
_SORTED = 1 << 17  # values sorted at a time, so that they are read back from the cache


class CpuRows(Rows):
    def __init__(self, storage: Tensor, index: Array) -> None:
        super().__init__(storage.contiguous(), index)
        self._values = self.storage.numpy()
        self._width, self._merges = storage.shape[1], 0

    def squared_distances_to(self, point: Tensor | None) -> Array:
        return self._per_row(sums.squared_distances_to, self._vector(point))

    def squared_distances(self) -> Array:
        result = self._pairs(self._values.dtype)
        # Squares leave float32's range long before the values do.
        overflowed, faded = np.isinf(result).any(), (result < 1e-25).sum() > max(result.size / 4, len(result))
        return self._pairs(np.float64) if overflowed or faded else result

    def dot(self, vector: Tensor) -> Array:
        return self._per_row(sums.dot, self._vector(vector))

    def weighted_sum(self, weights: Array) -> Tensor:
        used = np.flatnonzero(weights)
        rows, weights, out = self.index[used], weights[used], self._empty(self._width)

        def add_up(part: slice) -> None:
            scratch = aligned(sums.STRETCH, dtype=np.float64)
            sums.weighted_sum(self._values, rows, weights, part.start, part.stop, scratch, out)

        spread(add_up, cut(self._width, len(rows) * self._width // _PIECE, LANES))
        return torch.from_numpy(out)

    def weighted_sums(self, weights: Array) -> Tensor:
        out, dense = self._empty(len(weights), self._width), np.ascontiguousarray(weights, self._values.dtype)
        sparse = [(used := np.flatnonzero(row), row[used]) for row in weights] if (dense == 0).mean() > 0.75 else None

        def add_up(part: slice) -> None:
            if sparse is None:
                packed = self._empty(len(self.index), 4 * WIDE)
                return matmul.combine_rows(self._values, self.index, dense, part.start, part.stop, packed, out)
            scratch = aligned(sums.STRETCH, dtype=np.float64)
            for (used, factors), row in zip(sparse[part], out[part], strict=True):
                sums.weighted_sum(self._values, self.index[used], factors, 0, self._width, scratch, row)

        spread(add_up, self._column_parts() if sparse is None else cut(len(out), out.size // _PIECE))
        return torch.from_numpy(out)

    def sign_sums(self) -> Tensor:
        out = np.empty(self._width, np.int32)
        spread(lambda part: sums.signs(self._values, self.index, part.start, part.stop, out), self._column_parts())
        return torch.from_numpy(out).to(self.storage.dtype)

    def sign_counts(self, columns: slice) -> Array:
        out = np.empty((len(self.index), 2), np.int64)
        sums.sign_counts(self._values, self.index, columns.start, columns.stop, out)
        return out

    def scaled(self, factors: Array) -> Tensor:
        out = self._empty(len(self.index), self._width)
        spread(lambda part: sums.scale(self._values, self.index[part], factors[part], out[part]), self._row_parts())
        return torch.from_numpy(out)

    def mix(self, edges: Array, weights: Array, own: Array, models: Tensor, changes: Tensor) -> Tensor:
        order, out = np.argsort(edges[:, 1], kind="stable"), self._empty(len(own), self._width)
        starts, sources = np.searchsorted(edges[order, 1], np.arange(len(own) + 1)), self.index[edges[order, 0]]
        graph, mine = (starts, sources, weights[order]), (own, models.numpy(), changes.numpy())
        spread(lambda part: sums.mix(self._values, *graph, *mine, part.start, part.stop, out), self._column_parts(2))
        return torch.from_numpy(out)

    def moments(self) -> Tensor:
        out = self._empty(2, self._width)

        def add_up(part: slice) -> None:
            scratch = aligned(2 * sums.STRETCH, dtype=np.float64)
            sums.moments(self._values, self.index, part.start, part.stop, scratch, out)

        spread(add_up, self._column_parts())
        return torch.from_numpy(out)

    def extremes(self) -> Tensor:
        out = self._empty(2, self._width)
        spread(lambda part: sums.extremes(self._values, self.index, part.start, part.stop, out), self._column_parts())
        return torch.from_numpy(out)

    def window_mean(self, low: int, high: int, copies: Copies | None = None) -> Tensor:
        return self._read_ranks(ranks.window_mean, (low, high), copies, window=(low, high))

    def central_mean(self, keep: int, copies: Copies | None = None) -> Tensor:
        return self._read_ranks(ranks.central_mean, (keep,), copies, window=())

    def _read_ranks(
        self, reader: Callable[..., None], arguments: tuple[int, ...], copies: Copies | None, window: tuple[int, ...]
    ) -> Tensor:
        n, out = len(self.index), self._empty(self._width)
        extra, count = self._vector(copies.vector if copies else None), copies.count if copies else 0
        self._merges += bool(copies)
        if copies and self._merges > 1:  # a search asks again and again, so the sorted columns are kept
            kept = self._sorted_blocks

            def merge(part: slice) -> None:
                reader(kept[part.start // LANES :], extra[part], count, *arguments, out[part])

            spread(merge, self._column_parts())
            return torch.from_numpy(out)

        pairs, step = ranks.network(n, *(() if copies else window)), max(1, _SORTED // (n * LANES)) * LANES

        def sort_and_read(part: slice) -> None:
            blocks = self._empty(step // LANES, n, LANES)
            for start in range(part.start, part.stop, step):
                stop = min(start + step, part.stop)
                ranks.sort_blocks(self._values, self.index, start, stop, pairs, blocks)
                reader(blocks, extra[start:stop], count, *arguments, out[start:stop])

        spread(sort_and_read, self._column_parts(effort=4))
        return torch.from_numpy(out)

    @cached_property
    def _sorted_blocks(self) -> Array:
        n = len(self.index)
        pairs, blocks = ranks.network(n), self._empty(-(-self._width // LANES), n, LANES)

        def sort(part: slice) -> None:
            ranks.sort_blocks(self._values, self.index, part.start, part.stop, pairs, blocks[part.start // LANES :])

        spread(sort, self._column_parts(effort=4))
        return blocks

    def _pairs(self, precision: DTypeLike) -> Array:
        n = len(self.index)
        side = -(-n // 4) * 4
        # Each piece has a table of its own, and together they must stay well under the input's size.
        pieces = min(n * n * self._width // (16 * _PIECE), max(2, self._width // (8 * n)), 32)
        parts = cut(self._width, pieces, distances.BLOCK)
        tables = np.zeros((len(parts), side, side))

        def add_up(piece: int) -> None:
            part, packed = parts[piece], aligned(side, distances.BLOCK, dtype=precision)
            distances.add_pairs(self._values, self.index, part.start, part.stop, packed, tables[piece])

        spread(add_up, range(len(parts)))
        upper = np.triu(tables.sum(axis=0)[:n, :n], 1)
        return upper + upper.T

    def _per_row(self, reduce: Callable[..., None], vector: Array) -> Array:
        out = np.empty(len(self.index))
        spread(lambda part: reduce(self._values, self.index[part], vector, out[part]), self._row_parts())
        return out

    def _row_parts(self) -> list[slice]:
        return cut(len(self.index), len(self.index) * self._width // _PIECE)

    def _column_parts(self, effort: int = 1) -> list[slice]:
        return cut(self._width, min(effort * len(self.index) * self._width // _PIECE, 32), LANES)

    def _vector(self, vector: Tensor | None) -> Array:
        return np.ascontiguousarray(() if vector is None else vector.numpy(), self._values.dtype)

    def _new(self, rows: int) -> Tensor:
        return torch.from_numpy(self._empty(rows, self._width))  # NumPy asks for huge pages, torch does not

    def _empty(self, *shape: int) -> Array:
        return aligned(*shape, dtype=self._values.dtype)


def rows_of(matrix: Tensor) -> Rows:
    """All rows of a matrix, with the reductions that suit its device."""
    return (CpuRows if has_kernels(matrix.device) else Rows)(matrix, np.arange(len(matrix)))
