"""The one matrix product behind dense and convolution layers, and transposition."""

from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import Array, helper, kernel
from .simd import (
    LANES,
    TILE,
    WIDE,
    Pointer,
    Vector,
    at,
    fma,
    load_first,
    prefetch,
    splat,
    store_first,
    transpose_tile,
    zeros,
)

Axis = Any  # where the i-th row or column lies: a stride, or a pointer to a table of offsets

# Numba would compile `multiply` again for each plain integer literal.
ONE, NONE = cast(int, np.int64(1)), cast(int, np.int64(0))


@intrinsic
def _offset(_: Any, axis: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if isinstance(axis, types.Integer):
            return builder.mul(*arguments)
        return builder.load(builder.gep(arguments[0], arguments[1:]))

    return types.int64(axis, types.int64), emit


@helper
def _eight_rows(
    a: Pointer, rows: Axis, first: int, height: int, columns: Axis, depth: int,
    b: Pointer, b_stride: int, width: int, start: Vector, out: Pointer, out_stride: int,
) -> None:  # fmt: skip
    """Eight rows of the product, one vector wide. Rows past the end repeat the last one."""
    last = height - 1
    r0, r1, r2, r3 = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    r4, r5, r6, r7 = min(first + 4, last), min(first + 5, last), min(first + 6, last), min(first + 7, last)
    a0, a1 = at(a, _offset(rows, r0)), at(a, _offset(rows, r1))
    a2, a3 = at(a, _offset(rows, r2)), at(a, _offset(rows, r3))
    a4, a5 = at(a, _offset(rows, r4)), at(a, _offset(rows, r5))
    a6, a7 = at(a, _offset(rows, r6)), at(a, _offset(rows, r7))
    c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = start
    for step in range(depth):
        k = _offset(columns, step)
        v = load_first(at(b, step * b_stride), width, start)
        c0, c1 = fma(splat(a0[k], v), v, c0), fma(splat(a1[k], v), v, c1)
        c2, c3 = fma(splat(a2[k], v), v, c2), fma(splat(a3[k], v), v, c3)
        c4, c5 = fma(splat(a4[k], v), v, c4), fma(splat(a5[k], v), v, c5)
        c6, c7 = fma(splat(a6[k], v), v, c6), fma(splat(a7[k], v), v, c7)
    store_first(at(out, r0 * out_stride), width, c0)
    store_first(at(out, r1 * out_stride), width, c1)
    store_first(at(out, r2 * out_stride), width, c2)
    store_first(at(out, r3 * out_stride), width, c3)
    store_first(at(out, r4 * out_stride), width, c4)
    store_first(at(out, r5 * out_stride), width, c5)
    store_first(at(out, r6 * out_stride), width, c6)
    store_first(at(out, r7 * out_stride), width, c7)


@helper
def multiply(
    a: Pointer, rows: Axis, height: int, columns: Axis, depth: int,
    b: Pointer, b_stride: int, width: int, bias: Pointer, biases: int, out: Pointer, out_stride: int,
) -> None:  # fmt: skip
    """out[i, j] = bias[j] + sum over k of a[rows(i) + columns(k)] * b[k, j].

    Strides make `a` a matrix or its transpose; tables make it the patches of an image, with no copy.
    `biases` is `width`, or 0 for no bias.
    """
    for i in range(0, height, 8):
        j = 0
        while j < width:
            right, target, left = at(b, j), at(out, j), width - j
            if left > LANES:
                wide = load_first(at(bias, j), biases - j, zeros(b, WIDE))
                _eight_rows(a, rows, i, height, columns, depth, right, b_stride, left, wide, target, out_stride)
            else:
                narrow = load_first(at(bias, j), biases - j, zeros(b, LANES))
                _eight_rows(a, rows, i, height, columns, depth, right, b_stride, left, narrow, target, out_stride)
            j += WIDE


@helper
def transpose(source: Pointer, height: int, width: int, stride: int, target: Pointer, target_stride: int) -> None:
    """target[j, i] = source[i, j]"""
    if height < TILE or width < TILE:
        for i in range(height):
            for j in range(width):
                target[j * target_stride + i] = source[i * stride + j]
        return
    for left in range(0, width, TILE):
        for top in range(0, height, TILE):
            i, j = min(top, height - TILE), min(left, width - TILE)  # the last tiles overlap
            transpose_tile(at(source, i * stride + j), stride, at(target, j * target_stride + i), target_stride)


@kernel
def transpose_each(matrices: Array, height: int, out: Array) -> None:
    """Transpose the matrix of `height` rows that each row of `matrices` holds."""
    count, size = matrices.shape
    width = size // height
    for index in range(count):
        transpose(at(matrices, index * size), height, width, width, at(out, index * size), height)


def padded(width: int) -> int:
    """The next multiple of the vector width."""
    return -(-width // LANES) * LANES


@kernel
def combine_rows(matrix: Array, rows: Array, weights: Array, start: int, stop: int, packed: Array, out: Array) -> None:
    """Columns start:stop of weights @ matrix[rows]. `packed` is scratch for a stretch of those rows."""
    (n, stretch), width, zero = packed.shape, matrix.shape[1], zeros(packed, LANES)
    for left in range(start, stop, stretch):
        count = min(stretch, stop - left)
        for i in range(n):
            row, target = at(matrix, rows[i] * width + left), at(packed, i * stretch)
            for j in range(0, count, LANES):
                prefetch(at(row, j + stretch))
                store_first(at(target, j), count - j, load_first(at(row, j), count - j, zero))
        block = at(packed, 0)
        multiply(at(weights, 0), n, len(weights), ONE, n, block, stretch, count, block, NONE, at(out, left), width)
