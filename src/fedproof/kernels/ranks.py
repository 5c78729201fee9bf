"""Order statistics of every column of a matrix, by a sorting network that runs across columns.

A block is n vectors: LANES neighbouring columns of every row. The readers can merge `copies` further
rows, all equal to `extra`, into a sorted block without sorting again.
"""

from functools import lru_cache

import numpy as np

from .jit import Array, helper, kernel
from .simd import (
    LANES,
    Pointer,
    Vector,
    add,
    at,
    fma,
    if_greater,
    load,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
    subtract,
    zeros,
)

_CACHED_ROWS = 128  # this many vectors stay in the fastest cache


@lru_cache(maxsize=64)
def network(n: int, low: int = 0, high: int = 0) -> Array:
    """Batcher's odd-even merge sort, as pairs of offsets into a block.

    Given a window of ranks low:high, it only has to bring the right values into the window.
    """
    steps = [np.empty((0, 3), np.int64)]
    merged = 1
    while merged < n:
        gap, region = merged, max(2 * merged, _CACHED_ROWS)
        while gap:
            i = np.arange(gap % merged, n - gap)
            i = i[((i - gap % merged) % (2 * gap) < gap) & (i // (2 * merged) == (i + gap) // (2 * merged))]
            steps.append(np.stack([i, i + gap, (i // region + 1) * region], axis=1))
            gap //= 2
        merged *= 2
    table = np.concatenate(steps)
    pairs = table[np.argsort(table[:, 2], kind="stable"), :2]  # finish a region before leaving it
    if high:
        pairs = pairs[_needed(pairs, np.searchsorted([low, high], np.arange(n), side="right"))]
    return (pairs * LANES).astype(np.int32)


@kernel
def _needed(pairs: Array, zones: Array) -> Array:
    """Drop the final swaps that only reorder values within a zone."""
    needed = np.empty(len(pairs), np.bool_)
    for step in range(len(pairs) - 1, -1, -1):
        i, j = pairs[step, 0], pairs[step, 1]
        needed[step] = zones[i] != zones[j] or zones[i] < 0
        if needed[step]:
            zones[i] = zones[j] = -1
    return needed


@kernel
def sort_blocks(matrix: Array, rows: Array, start: int, stop: int, pairs: Array, blocks: Array) -> None:
    n, zero = len(rows), zeros(blocks, LANES)
    stretch = max(4, 512 // n) * LANES
    for left in range(start, stop, stretch):
        count, first = min(stretch, stop - left), at(blocks, (left - start) * n)
        for i in range(n):
            row = at(matrix, rows[i] * matrix.shape[1] + left)
            for j in range(0, count, LANES):
                prefetch(at(row, j + stretch))
                store(at(first, j * n + i * LANES), load_first(at(row, j), count - j, zero))
        for j in range(0, count, LANES):
            block, offsets = at(first, j * n), at(pairs, 0)
            for step in range(0, pairs.size, 2):
                lower, upper = at(block, offsets[step]), at(block, offsets[step + 1])
                a, b = load(lower, zero), load(upper, zero)
                store(lower, if_greater(a, b, b, a))
                store(upper, if_greater(b, a, b, a))


@helper
def _ranked(block: Pointer, n: int, rank: int, extra: Vector, copies: int) -> Vector:
    """The value of a rank among the block's and the extra ones: `extra`, held between two neighbours."""
    if copies == 0:
        return load(at(block, rank * LANES), extra)
    if rank >= copies:
        floor = load(at(block, (rank - copies) * LANES), extra)
        extra = if_greater(floor, extra, floor, extra)
    if rank < n:
        ceiling = load(at(block, rank * LANES), extra)
        extra = if_greater(extra, ceiling, ceiling, extra)
    return extra


@kernel
def window_mean(blocks: Array, extra: Array, copies: int, low: int, high: int, out: Array) -> None:
    """The mean of ranks low:high."""
    n, zero = blocks.shape[1], zeros(blocks, LANES)
    share = splat(1 / (high - low), zero)  # scaling each term keeps the sum from overflowing
    for j in range(0, len(out), LANES):
        block, value = at(blocks, j * n), load_first(at(extra, j), len(extra) - j, zero)
        even = odd = zero
        for rank in range(low, high):
            even, odd = odd, fma(_ranked(block, n, rank, value, copies), share, even)
        store_first(at(out, j), len(out) - j, add(even, odd))


@kernel
def central_mean(blocks: Array, extra: Array, copies: int, keep: int, out: Array) -> None:
    """The mean of the `keep` values nearest the median. Of two as near, the smaller is kept."""
    n, zero = blocks.shape[1], zeros(blocks, LANES)
    count, share = n + copies, splat(1 / keep, zero)
    for j in range(0, len(out), LANES):
        block, value = at(blocks, j * n), load_first(at(extra, j), len(extra) - j, zero)
        # Measuring from the two middle values is exact where their mean would be rounded.
        below = _ranked(block, n, (count - 1) // 2, value, copies)
        above = _ranked(block, n, count // 2, value, copies)
        mean = zero
        for first in range(keep):  # the kept ranks are consecutive: one from each class modulo `keep`
            kept = _ranked(block, n, first, value, copies)
            for rank in range(first + keep, count, keep):
                rival = _ranked(block, n, rank, value, copies)
                kept = if_greater(subtract(below, kept), subtract(rival, above), rival, kept)
            mean = fma(kept, share, mean)
        store_first(at(out, j), len(out) - j, mean)


@kernel
def window_shares(values: Array, ordered: Array, low: int, high: int, out: Array) -> None:
    """Credit each place in the rows of `values` for falling within ranks low:high. Ties split the credit."""
    for i in range(len(values)):
        floor, ceiling = ordered[i, low], ordered[i, high - 1]
        all_floor = all_ceiling = kept_floor = kept_ceiling = 0
        for rank in range(values.shape[1]):
            all_floor += ordered[i, rank] == floor
            all_ceiling += ordered[i, rank] == ceiling
            kept_floor += (ordered[i, rank] == floor) & (low <= rank < high)
            kept_ceiling += (ordered[i, rank] == ceiling) & (low <= rank < high)
        at_floor, at_ceiling = kept_floor / all_floor, kept_ceiling / all_ceiling
        for j in range(values.shape[1]):
            value = values[i, j]
            inside = 1.0 * ((value > floor) & (value < ceiling))
            out[j] += at_floor if value == floor else at_ceiling if value == ceiling else inside
