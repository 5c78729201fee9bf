"""Squared distances between all pairs of rows.

Differences are taken directly. The usual route through a Gram matrix loses every digit when the rows
share a large offset, and does not put identical rows at distance zero.
"""

import numpy as np

from .jit import Array, helper, kernel
from .simd import LANES, Pointer, Vector, at, fma, load, load_first, store, subtract, total, zeros

BLOCK = 512  # columns summed in the working precision before they join the float64 totals


@helper
def _add_square(a: Vector, b: Vector, sums: Vector) -> Vector:
    gap = subtract(a, b)
    return fma(gap, gap, sums)


@helper
def _add_totals(target: Pointer, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    target[0] += total(a)
    target[1] += total(b)
    target[2] += total(c)
    target[3] += total(d)


@helper
def _four_by_four(upper: Pointer, lower: Pointer, count: int, out: Pointer, stride: int) -> None:
    zero = zeros(upper, LANES)
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = zero
    for j in range(0, 4 * count, 4 * LANES):
        v0, v1 = load(at(lower, j), zero), load(at(lower, j + LANES), zero)
        v2, v3 = load(at(lower, j + 2 * LANES), zero), load(at(lower, j + 3 * LANES), zero)
        a, b = load(at(upper, j), zero), load(at(upper, j + LANES), zero)
        c, d = load(at(upper, j + 2 * LANES), zero), load(at(upper, j + 3 * LANES), zero)
        a0, a1, a2, a3 = (
            _add_square(a, v0, a0),
            _add_square(a, v1, a1),
            _add_square(a, v2, a2),
            _add_square(a, v3, a3),
        )
        b0, b1, b2, b3 = (
            _add_square(b, v0, b0),
            _add_square(b, v1, b1),
            _add_square(b, v2, b2),
            _add_square(b, v3, b3),
        )
        c0, c1, c2, c3 = (
            _add_square(c, v0, c0),
            _add_square(c, v1, c1),
            _add_square(c, v2, c2),
            _add_square(c, v3, c3),
        )
        d0, d1, d2, d3 = (
            _add_square(d, v0, d0),
            _add_square(d, v1, d1),
            _add_square(d, v2, d2),
            _add_square(d, v3, d3),
        )
    _add_totals(out, a0, a1, a2, a3)
    _add_totals(at(out, stride), b0, b1, b2, b3)
    _add_totals(at(out, 2 * stride), c0, c1, c2, c3)
    _add_totals(at(out, 3 * stride), d0, d1, d2, d3)


@kernel
def add_pairs(matrix: Array, rows: Array, start: int, stop: int, packed: Array, out: Array) -> None:
    """Add the share of columns start:stop to the upper triangle of `out`, whose side is a multiple of 4.

    `packed` is (side, BLOCK) scratch in the working precision. It holds rows four by four, interleaved.
    """
    width, side, zero = matrix.shape[1], len(out), zeros(packed, LANES)
    for left in range(start, stop, BLOCK):
        count = min(BLOCK, stop - left)
        for i in range(side):
            row = at(matrix, rows[min(i, len(rows) - 1)] * width + left)
            target = at(packed, i // 4 * 4 * BLOCK + i % 4 * LANES)
            for j in range(0, count, LANES):
                store(at(target, 4 * j), load_first(at(row, j), count - j, zero))
        for i in range(0, side, 4):
            for j in range(i, side, 4):
                _four_by_four(at(packed, i * BLOCK), at(packed, j * BLOCK), count, at(out, i * side + j), side)


@kernel
def peel(distances: Array, order: Array, neighbours: Array, out: Array) -> None:
    """Repeatedly remove the point nearest to its neighbours: neighbours[i] of them at step i.

    `order` lists each point's neighbours, nearest first. `out` receives the points as they are removed.
    """
    removed = np.zeros(len(distances), np.bool_)
    for step in range(len(out)):
        best, lowest = -1, np.inf
        for i in range(len(distances)):
            if removed[i]:
                continue
            score, wanted = 0.0, neighbours[step]
            for j in order[i]:
                if wanted == 0 or score > lowest:
                    break
                if j != i and not removed[j]:
                    score, wanted = score + distances[i, j], wanted - 1
            if best < 0 or score < lowest:
                best, lowest = i, score
        out[step], removed[best] = best, True
