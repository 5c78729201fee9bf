"""Random draws that depend only on a 64-bit key (SplitMix64), and gathering the rows drawn."""

import numpy as np

from .jit import Array, helper, kernel
from .simd import LANES, at, load_first, prefetch, store_first, zeros


@helper
def _draw(key: np.uint64, index: int) -> np.uint64:
    z = key + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def _fraction(key: np.uint64, index: int) -> np.float32:
    return np.float32(np.int32(_draw(key, index) >> np.uint64(40))) * np.float32(2.0**-24)


@kernel
def deal(
    key: np.uint64, owners: Array, rows: Array, edges: Array, steps: Array, batch: int, whole_epochs: bool,
    starts: Array, out: Array,
) -> None:  # fmt: skip
    """Deal batches without replacement from each owner's rows, reshuffling when they run out.

    Owner o holds rows[edges[o]:edges[o + 1]], and its draws depend on `key` and o alone. With `whole_epochs`
    a pass ends with a short batch; otherwise the rest is left out. Step s of the i-th owner lands in
    out[s, starts[s, i]:starts[s, i + 1]]. `starts` must arrive zeroed.
    """
    for i in range(len(owners)):
        deck = rows[edges[owners[i]] : edges[owners[i] + 1]].copy()
        stream, size, used, drawn = _draw(key, owners[i]), len(deck), 0, 0
        for step in range(steps[i]):
            if used == size or (used + batch > size and not whole_epochs):
                used = 0
            count, first = min(batch, size - used), starts[step, i]
            for j in range(count):
                other = used + np.int64(_draw(stream, drawn) >> np.uint64(1)) % (size - used)
                deck[used], deck[other] = deck[other], deck[used]
                out[step, first + j] = deck[used]
                used, drawn = used + 1, drawn + 1
            starts[step, i + 1] = first + count


@kernel
def gather(matrix: Array, rows: Array, out: Array) -> None:
    """out[i] = matrix[rows[i]]. The rows are far apart, so the next one is fetched meanwhile."""
    width, zero = matrix.shape[1], zeros(out, LANES)
    for i in range(len(rows)):
        row, later = at(matrix, rows[i] * width), at(matrix, rows[min(i + 2, len(rows) - 1)] * width)
        for j in range(0, width, LANES):
            prefetch(at(later, j))
            store_first(at(out, i * width + j), width - j, load_first(at(row, j), width - j, zero))


@kernel
def uniform(key: np.uint64, first: int, out: Array) -> None:
    """Draws number `first` onwards of the key's stream, uniform in [0, 1)."""
    values = at(out, 0)
    for i in range(out.size):
        values[i] = _fraction(key, first + i)


@kernel
def uniform_at(key: np.uint64, rows: Array, out: Array) -> None:
    """These rows of an endless matrix that is uniform in [0, 1)."""
    for i in range(len(rows)):
        for j in range(out.shape[1]):
            out[i, j] = _fraction(key, rows[i] * out.shape[1] + j)
