"""Convolution, ReLU and max-pooling as one step, for many models at once.

Images are channels-last. The kernels know no strides, padding or dilation: they follow the offset
tables of a `Geometry`. Models and weights are laid out as in `dense`.

After pooling and ReLU few of a convolution's outputs receive any gradient (about an eighth, with 2x2
pooling), so the backward pass lists those and visits nothing else.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import Array, aligned, helper, kernel
from .matmul import NONE, ONE, multiply, padded, transpose
from .simd import (
    LANES,
    Pointer,
    add,
    at,
    equal_lanes,
    fma,
    if_greater,
    load,
    load_first,
    splat,
    store,
    store_first,
    subtract,
    total,
    zeros,
)

Pair = tuple[int, int]
Integer = int | np.int64

GROUP = 3  # vectors of a patch that the backward pass sums at a time, or twice as many
STRIP = 16  # pooled cells computed at a time, so that they are pooled while in the fastest cache


class Geometry(NamedTuple):
    """Offsets into the canvas: one image with its zero padding."""

    runs: Array  # where each stretch of the image is copied to
    corners: Array  # (pooled cells, window): the first value of each patch that a cell pools over
    taps: Array  # from a patch's corner to each of its values, in the order of PyTorch's weights
    spans: Array  # from a patch's corner to each of the vectors that cover it
    in_order: Array  # the same vectors laid end to end
    slots: Array  # where each tap lies within those vectors
    canvas: int
    filters: int


class Scratch(NamedTuple):
    canvas: Array
    packed: Array  # weights or their gradients, laid out for the pass at hand
    strip: Array
    offsets: Array  # the listed gradients: where each one reads ...
    gains: Array  # ... and its value


def geometry(
    shape: tuple[int, ...], filters: int, size: Pair, stride: Pair, padding: Pair, dilation: Pair,
    window: Pair, window_stride: Pair, cells: Pair,
) -> Geometry:  # fmt: skip
    """The tables for (channels, height, width) inputs and `cells` outputs per filter."""
    channels, height, width = shape
    pixel = padded(channels) if padded(channels) <= channels * 1.25 else channels  # align where it is cheap
    row = (width + 2 * padding[1]) * pixel

    def grid(counts: Pair, *steps: Pair) -> Array:
        down, across = np.prod(steps, axis=0)
        return np.add.outer(np.arange(counts[0]) * down * row, np.arange(counts[1]) * across * pixel).ravel()

    runs = grid((height, 1 if pixel == channels else width), (1, 1)) + padding[0] * row + padding[1] * pixel
    corners = np.add.outer(grid(cells, window_stride, stride), grid(window, stride))
    taps = np.add.outer(np.arange(channels), grid(size, dilation)).ravel()
    spans = [0]
    for tap in np.sort(taps).tolist():
        if tap >= spans[-1] + LANES:
            spans.append(tap)
    holder = np.searchsorted(spans, taps, side="right") - 1
    slots = holder * LANES + taps - np.array(spans)[holder]
    spans += spans[-1:] * (-len(spans) % GROUP)
    canvas = (height + 2 * padding[0]) * row + LANES  # the last span may overhang
    return Geometry(runs, corners, taps, np.array(spans), np.arange(len(spans)) * LANES, slots, canvas, filters)


def scratch(shape: Geometry) -> Scratch:
    cells, window = shape.corners.shape
    listed, small = max(cells, shape.filters) + 1, has_small_patches(shape)
    return Scratch(
        canvas=aligned(shape.canvas),
        packed=aligned(padded(shape.filters) * max(len(shape.spans) * LANES, small * (2 * len(shape.taps) + 1))),
        strip=aligned(max(STRIP, small * cells) * window, padded(shape.filters)),
        offsets=np.empty(listed, np.int64),
        gains=aligned(listed),
    )


@helper
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store_first(at(target, i), count - i, load_first(at(source, i), count - i, zeros(source, LANES)))


@helper
def _clear(target: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store_first(at(target, i), count - i, zeros(target, LANES))


@helper
def _paint(image: Pointer, size: int, runs: Array, canvas: Pointer) -> None:
    length = size // len(runs)
    for run in range(len(runs)):
        _copy(at(image, run * length), at(canvas, runs[run]), length)


@helper
def _pool(values: Pointer, stride: int, window: int, filters: int, relu: bool, out: Pointer, winners: Pointer) -> None:
    """The largest of `window` rows, and which row that is: the first among equals, or -1 if ReLU cuts it."""
    zero = zeros(values, LANES)
    for j in range(0, filters, LANES):
        best, winner = load(at(values, j), zero), zero
        for row in range(1, window):
            value = load(at(values, row * stride + j), zero)
            winner = if_greater(value, best, splat(row, zero), winner)
            best = if_greater(value, best, value, best)
        if relu:
            winner = if_greater(best, zero, winner, splat(-1, zero))
            best = if_greater(zero, best, zero, best)
        store_first(at(out, j), filters - j, best)
        store_first(at(winners, j), filters - j, winner)


@kernel
def forward(
    x: Array, starts: Array, weights: Array, offset: int, biases: int, relu: bool,
    shape: Geometry, work: Scratch, out: Array, winners: Array,
) -> None:  # fmt: skip
    (cells, window), filters, depth = shape.corners.shape, shape.filters, len(shape.taps)
    canvas, packed, strip, stride = (at(work.canvas, 0), at(work.packed, 0), at(work.strip, 0), work.strip.shape[1])
    _clear(canvas, shape.canvas)
    _clear(packed, depth * stride)
    matrix = at(weights, offset)
    for model in range(len(starts) - 1):
        if model < len(weights):
            matrix = at(weights, model * weights.shape[1] + offset)
            transpose(matrix, filters, depth, depth, packed, stride)
        bias, taps = at(matrix, filters * depth), at(shape.taps, 0)
        for example in range(starts[model], starts[model + 1]):
            _paint(at(x, example * x.shape[1]), x.shape[1], shape.runs, canvas)
            for first in range(0, cells, STRIP):
                count, corners = min(STRIP, cells - first), at(shape.corners, first * window)
                multiply(
                    canvas, corners, count * window, taps, depth, packed, stride, stride, bias, biases, strip, stride
                )
                for cell in range(count):
                    place = (example * cells + first + cell) * filters
                    values = at(strip, cell * window * stride)
                    _pool(values, stride, window, filters, relu, at(out, place), at(winners, place))


@helper
def _add_at(target: Pointer, vector: Pointer) -> None:
    store(target, add(load(target, vector), vector))


@helper
def _add_weighted(
    source: Pointer, reads: Pointer, offsets: Pointer, gains: Pointer, count: Integer,
    target: Pointer, writes: Pointer, vectors: int,
) -> None:  # fmt: skip
    """For each vector v: target[writes[v]] += sum over i of gains[i] * source[offsets[i] + reads[v]]."""
    zero = zeros(source, LANES)
    for v in range(0, vectors, 2 * GROUP):
        s0, s1, s2 = at(source, reads[v]), at(source, reads[v + 1]), at(source, reads[v + 2])
        c0 = c1 = c2 = c3 = c4 = c5 = zero
        if v + GROUP == vectors:
            for i in range(count):
                k, gain = offsets[i], splat(gains[i], zero)
                c0, c1 = fma(gain, load(at(s0, k), zero), c0), fma(gain, load(at(s1, k), zero), c1)
                c2 = fma(gain, load(at(s2, k), zero), c2)
        else:
            s3, s4, s5 = at(source, reads[v + 3]), at(source, reads[v + 4]), at(source, reads[v + 5])
            for i in range(count):
                k, gain = offsets[i], splat(gains[i], zero)
                c0, c1 = fma(gain, load(at(s0, k), zero), c0), fma(gain, load(at(s1, k), zero), c1)
                c2, c3 = fma(gain, load(at(s2, k), zero), c2), fma(gain, load(at(s3, k), zero), c3)
                c4, c5 = fma(gain, load(at(s4, k), zero), c4), fma(gain, load(at(s5, k), zero), c5)
            _add_at(at(target, writes[v + 3]), c3)
            _add_at(at(target, writes[v + 4]), c4)
            _add_at(at(target, writes[v + 5]), c5)
        _add_at(at(target, writes[v]), c0)
        _add_at(at(target, writes[v + 1]), c1)
        _add_at(at(target, writes[v + 2]), c2)


@kernel
def weight_gradients(
    x: Array, starts: Array, slopes: Array, winners: Array, offset: int, biases: int,
    shape: Geometry, work: Scratch, out: Array,
) -> None:  # fmt: skip
    """A filter's gradient is the weighted sum of the patches where it won."""
    (cells, window), filters, depth = shape.corners.shape, shape.filters, len(shape.taps)
    canvas, packed, offsets, gains = (at(work.canvas, 0), at(work.packed, 0), at(work.offsets, 0), at(work.gains, 0))
    corners, spans, vectors = at(shape.corners, 0), at(shape.spans, 0), len(shape.spans)
    in_order, length = at(shape.in_order, 0), vectors * LANES
    _clear(canvas, shape.canvas)
    for model in range(len(starts) - 1):
        matrix = at(out, model * out.shape[1] + offset)
        bias = at(matrix, filters * depth)
        _clear(packed, filters * length)
        _clear(bias, biases)
        for example in range(starts[model], starts[model + 1]):
            _paint(at(x, example * x.shape[1]), x.shape[1], shape.runs, canvas)
            slope, winner = at(slopes, example * cells * filters), at(winners, example * cells * filters)
            for j in range(filters):
                count = np.int64(0)
                for cell in range(cells):  # no branch: it would be mispredicted half the time
                    row = np.int64(winner[cell * filters + j])
                    offsets[count], gains[count] = (corners[cell * window + max(row, 0)], slope[cell * filters + j])
                    count += row >= 0
                _add_weighted(canvas, spans, offsets, gains, count, at(packed, j * length), in_order, vectors)
                if biases:
                    bias[j] += _sum(gains, count)
        for j in range(filters):
            for tap in range(depth):
                matrix[j * depth + tap] = packed[j * length + shape.slots[tap]]


def has_small_patches(shape: Geometry) -> bool:
    """Is it cheaper to multiply by every zero than to list what is not zero? Both are in cycles for a cell."""
    return -(-len(shape.taps) // 8) * 4 * shape.corners.shape[1] * padded(shape.filters) // LANES < 4 * shape.filters


@helper
def _unpool(
    slopes: Pointer, winners: Pointer, cells: int, window: int, filters: int, out: Pointer, stride: int, sums: Pointer
) -> None:
    """The slopes before pooling and ReLU, a row for each patch. Each filter's total is added to `sums`."""
    zero = zeros(slopes, LANES)
    for j in range(0, filters, LANES):
        gains = zero
        for cell in range(cells):
            winner = load_first(at(winners, cell * filters + j), filters - j, zero)
            gain = if_greater(zero, winner, zero, load_first(at(slopes, cell * filters + j), filters - j, zero))
            gains = add(gains, gain)
            for row in range(window):
                gap = subtract(winner, splat(row, zero))
                store(at(out, (cell * window + row) * stride + j), if_greater(fma(gap, gap, zero), zero, zero, gain))
        _add_at(at(sums, j), gains)


@kernel
def weight_gradients_of_small_patches(
    x: Array, starts: Array, slopes: Array, winners: Array, offset: int, biases: int,
    shape: Geometry, work: Scratch, out: Array,
) -> None:  # fmt: skip
    """The same as `weight_gradients`, by undoing the pooling and taking one product for each example."""
    (cells, window), filters, depth = shape.corners.shape, shape.filters, len(shape.taps)
    canvas, unpooled, stride = at(work.canvas, 0), at(work.strip, 0), work.strip.shape[1]
    taps, corners, zero = at(shape.taps, 0), at(shape.corners, 0), zeros(slopes, LANES)
    product, sums, bias_sums = at(work.packed, 0), at(work.packed, depth * stride), at(work.packed, 2 * depth * stride)
    _clear(canvas, shape.canvas)
    for model in range(len(starts) - 1):
        _clear(sums, (depth + 1) * stride)
        for example in range(starts[model], starts[model + 1]):
            _paint(at(x, example * x.shape[1]), x.shape[1], shape.runs, canvas)
            place = example * cells * filters
            _unpool(at(slopes, place), at(winners, place), cells, window, filters, unpooled, stride, bias_sums)
            multiply(
                canvas, taps, depth, corners, cells * window, unpooled, stride, stride, sums, NONE, product, stride
            )
            for i in range(0, depth * stride, LANES):
                _add_at(at(sums, i), load(at(product, i), zero))
        matrix = at(out, model * out.shape[1] + offset)
        transpose(sums, depth, filters, stride, matrix, depth)
        _copy(bias_sums, at(matrix, filters * depth), biases)


@helper
def _sum(values: Pointer, count: Integer) -> float:
    sums = zeros(values, LANES)
    for i in range(0, count, LANES):
        sums = add(sums, load_first(at(values, i), count - i, sums))
    return total(sums)


@kernel
def input_gradients(
    starts: Array, slopes: Array, winners: Array, weights: Array, offset: int,
    shape: Geometry, work: Scratch, out: Array,
) -> None:  # fmt: skip
    """A patch's gradient is the weighted sum of the filters that won there."""
    (cells, window), filters, depth = shape.corners.shape, shape.filters, len(shape.taps)
    canvas, packed, offsets, gains = (at(work.canvas, 0), at(work.packed, 0), at(work.offsets, 0), at(work.gains, 0))
    corners, spans, vectors = at(shape.corners, 0), at(shape.spans, 0), len(shape.spans)
    in_order, length, run = at(shape.in_order, 0), vectors * LANES, out.shape[1] // len(shape.runs)
    zero = zeros(slopes, LANES)
    _clear(packed, filters * length)
    for model in range(len(starts) - 1):
        if model < len(weights):
            matrix = at(weights, model * weights.shape[1] + offset)
            for j in range(filters):
                for tap in range(depth):
                    packed[j * length + shape.slots[tap]] = matrix[j * depth + tap]
        for example in range(starts[model], starts[model + 1]):
            _clear(canvas, shape.canvas)
            for row in range(window):  # outermost, so that one patch's stores are not the next one's loads
                for cell in range(cells):
                    place = (example * cells + cell) * filters
                    count = np.int64(0)
                    for first in range(0, filters, LANES):
                        won = equal_lanes(load_first(at(winners, place + first), filters - first, zero), row)
                        won &= (1 << min(LANES, filters - first)) - 1
                        while won:
                            j = first + trailing_zeros(won)
                            offsets[count], gains[count] = j * length, at(slopes, place)[j]
                            count += 1
                            won &= won - 1
                    if count:
                        patch = at(canvas, corners[cell * window + row])
                        _add_weighted(packed, in_order, offsets, gains, count, patch, spans, vectors)
            for i in range(len(shape.runs)):
                _copy(at(canvas, shape.runs[i]), at(out, example * out.shape[1] + i * run), run)


@kernel
def input_gradients_of_small_patches(
    starts: Array, slopes: Array, winners: Array, weights: Array, offset: int,
    shape: Geometry, work: Scratch, out: Array,
) -> None:  # fmt: skip
    """The same as `input_gradients`, by undoing the pooling and taking plain products."""
    (cells, window), filters, depth = shape.corners.shape, shape.filters, len(shape.taps)
    canvas, unpooled, stride = at(work.canvas, 0), at(work.strip, 0), work.strip.shape[1]
    taps, corners, patches, run = (
        at(shape.taps, 0),
        at(shape.corners, 0),
        at(work.packed, 0),
        out.shape[1] // len(shape.runs),
    )
    for model in range(len(starts) - 1):
        matrix = at(weights, model % len(weights) * weights.shape[1] + offset)
        for example in range(starts[model], starts[model + 1]):
            place = example * cells * filters
            _clear(canvas, shape.canvas)
            _unpool(at(slopes, place), at(winners, place), cells, window, filters, unpooled, stride, patches)
            for first in range(0, cells * window, STRIP):
                count, rows = min(STRIP, cells * window - first), at(unpooled, first * stride)
                multiply(rows, stride, count, ONE, filters, matrix, depth, depth, matrix, NONE, patches, depth)
                for i in range(count):
                    patch, values = at(canvas, corners[first + i]), at(patches, i * depth)
                    for tap in range(depth):
                        patch[taps[tap]] += values[tap]
            for i in range(len(shape.runs)):
                _copy(at(canvas, shape.runs[i]), at(out, example * out.shape[1] + i * run), run)
