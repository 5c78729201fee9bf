"""Squared distances between all pairs of rows.

Differences are taken directly. The usual route through a Gram matrix loses every digit when the rows
share a large offset, and does not put identical rows at distance zero.
"""

import numpy as np

from .jit import Array, helper, kernel
from .simd import LANES, Pointer, Vector, at, fma, load, load_first, store, subtract, total, zeros

Four = tuple[Vector, Vector, Vector, Vector]

BLOCK = 512  # columns summed in the working precision before they join the float64 totals


@helper
def _add_squares(a: Vector, others: Four, sums: Four) -> Four:
    p, q, r, s = subtract(a, others[0]), subtract(a, others[1]), subtract(a, others[2]), subtract(a, others[3])
    return fma(p, p, sums[0]), fma(q, q, sums[1]), fma(r, r, sums[2]), fma(s, s, sums[3])


@helper
def _load_four(source: Pointer, like: Vector) -> Four:
    first, second = load(source, like), load(at(source, LANES), like)
    return first, second, load(at(source, 2 * LANES), like), load(at(source, 3 * LANES), like)


@helper
def _add_totals(target: Pointer, sums: Four) -> None:
    target[0] += total(sums[0])
    target[1] += total(sums[1])
    target[2] += total(sums[2])
    target[3] += total(sums[3])


@helper
def _four_by_four(upper: Pointer, lower: Pointer, count: int, out: Pointer, stride: int) -> None:
    zero = zeros(upper, LANES)
    a = b = c = d = (zero, zero, zero, zero)
    for j in range(0, 4 * count, 4 * LANES):
        rows, others = _load_four(at(upper, j), zero), _load_four(at(lower, j), zero)
        a, b = _add_squares(rows[0], others, a), _add_squares(rows[1], others, b)
        c, d = _add_squares(rows[2], others, c), _add_squares(rows[3], others, d)
    _add_totals(out, a)
    _add_totals(at(out, stride), b)
    _add_totals(at(out, 2 * stride), c)
    _add_totals(at(out, 3 * stride), d)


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


@kernel
def least_diameter(distances: Array, first: Array, second: Array, removals: int, best: Array) -> None:
    """Mark in `best` the points whose removal leaves the least diameter. Among equals, later points go.

    The pairs (first[i], second[i]) are ordered from the longest. One end of the longest pair that is left must go, so
    the search has at most 2 ** removals leaves, and far fewer when a point that stays forces others out.
    """
    removed, stays = np.zeros(len(distances), np.bool_), np.zeros(len(distances), np.int64)
    places, turns = np.zeros(removals + 1, np.int64), np.zeros(removals + 1, np.int64)
    depth, lowest = 0, np.inf
    while depth >= 0:
        while turns[depth] == 0 and (removed[first[places[depth]]] or removed[second[places[depth]]]):
            places[depth] += 1
        a, b, turn = first[places[depth]], second[places[depth]], turns[depth]
        if turn == 0 and distances[a, b] <= lowest:
            _offer(removed, removals - depth, distances[a, b] < lowest, best)
            lowest = distances[a, b]
        turns[depth] += 1
        if turn == 2 or depth == removals:
            if turn == 2:
                removed[b], stays[a] = False, stays[a] - 1
            depth -= 1
            continue
        if turn == 1:
            removed[a], stays[a] = False, stays[a] + 1
        if not stays[b if turn else a]:
            removed[b if turn else a] = True
            depth += 1
            places[depth], turns[depth] = places[depth - 1], 0


@helper
def _offer(removed: Array, spare: int, better: bool, best: Array) -> None:
    candidate = removed.copy()
    for i in range(len(removed) - 1, -1, -1):
        if spare and not candidate[i]:
            candidate[i], spare = True, spare - 1
    for i in range(len(removed)):
        if better or candidate[i] < best[i]:
            best[i], better = candidate[i], True
        elif candidate[i] > best[i]:
            return
