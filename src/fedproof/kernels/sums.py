"""Single passes over chosen rows of a matrix. Sums are kept in float64, so 1e38 cannot overflow them."""

from .jit import Array, kernel
from .simd import LANES, add, at, fma, load, load_first, prefetch, splat, store, store_first, subtract, total, zeros

STRETCH = 1024  # columns whose running sums stay in the fastest cache


@kernel
def squared_distances_to(matrix: Array, rows: Array, point: Array, out: Array) -> None:
    """An empty `point` is the origin."""
    width, zero = matrix.shape[1], zeros(out, LANES)
    for i in range(len(rows)):
        row, sums = at(matrix, rows[i] * width), zero
        for j in range(0, width, LANES):
            gap = load_first(at(row, j), width - j, zero)
            if len(point):
                gap = subtract(gap, load_first(at(point, j), width - j, zero))
            sums = fma(gap, gap, sums)
        out[i] = total(sums)


@kernel
def dot(matrix: Array, rows: Array, vector: Array, out: Array) -> None:
    width, zero = matrix.shape[1], zeros(out, LANES)
    for i in range(len(rows)):
        row, sums = at(matrix, rows[i] * width), zero
        for j in range(0, width, LANES):
            sums = fma(load_first(at(row, j), width - j, zero), load_first(at(vector, j), width - j, zero), sums)
        out[i] = total(sums)


@kernel
def weighted_sum(matrix: Array, rows: Array, weights: Array, start: int, stop: int, sums: Array, out: Array) -> None:
    width, zero, last = matrix.shape[1], zeros(sums, LANES), len(rows) - 1
    for left in range(start, stop, STRETCH):
        count = min(STRETCH, stop - left)
        sums[:] = 0
        for i in range(len(rows)):
            row, later = at(matrix, rows[i] * width + left), at(matrix, rows[min(i + 2, last)] * width + left)
            weight = splat(weights[i], zero)
            for j in range(0, count, LANES):
                prefetch(at(later, j))
                store(at(sums, j), fma(weight, load_first(at(row, j), count - j, zero), load(at(sums, j), zero)))
        target = at(out, left)
        for j in range(count):
            target[j] = at(sums, 0)[j]


@kernel
def moments(matrix: Array, rows: Array, start: int, stop: int, sums: Array, out: Array) -> None:
    """Each column's mean and standard deviation. Sums are taken around the first row, against cancellation."""
    width, n, zero = matrix.shape[1], len(rows), zeros(sums, LANES)
    plain, squares, one = at(sums, 0), at(sums, STRETCH), splat(1, zero)
    for left in range(start, stop, STRETCH):
        count, origin = min(STRETCH, stop - left), at(matrix, rows[0] * width + left)
        sums[:] = 0
        for i in range(1, n, 2):
            a = at(matrix, rows[i] * width + left)
            b = at(matrix, rows[i + 1] * width + left) if i + 1 < n else origin
            for j in range(0, count, LANES):
                centre = load_first(at(origin, j), count - j, zero)
                u = subtract(load_first(at(a, j), count - j, zero), centre)
                v = subtract(load_first(at(b, j), count - j, zero), centre)
                store(at(plain, j), fma(one, u, fma(one, v, load(at(plain, j), zero))))
                store(at(squares, j), fma(u, u, fma(v, v, load(at(squares, j), zero))))
        mean, deviation = at(out, left), at(out, width + left)
        for j in range(count):
            mean[j] = origin[j] + plain[j] / n
            deviation[j] = (max(squares[j] - plain[j] ** 2 / n, 0) / max(n - 1, 1)) ** 0.5


@kernel
def extremes(matrix: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    """Each column's smallest and largest value."""
    width = matrix.shape[1]
    for left in range(start, stop, STRETCH):
        low, high = at(out, left), at(out, width + left)
        for i in range(len(rows)):
            row = at(matrix, rows[i] * width + left)
            for j in range(min(STRETCH, stop - left)):
                low[j] = row[j] if i == 0 or row[j] < low[j] else low[j]
                high[j] = row[j] if i == 0 or row[j] > high[j] else high[j]


@kernel
def scale(matrix: Array, rows: Array, factors: Array, out: Array) -> None:
    width = matrix.shape[1]
    for i in range(len(rows)):
        row, target, factor = at(matrix, rows[i] * width), at(out, i * width), factors[i]
        for j in range(width):
            target[j] = row[j] * factor


@kernel
def mix(
    matrix: Array, starts: Array, sources: Array, weights: Array, own: Array, models: Array, changes: Array,
    start: int, stop: int, out: Array,
) -> None:  # fmt: skip
    """A sparse product, a stretch of columns at a time, so that each row is read from memory once. Weights sum to 1."""
    width, zero = matrix.shape[1], zeros(out, LANES)
    for left in range(start, stop, STRETCH):
        count = min(STRETCH, stop - left)
        for i in range(len(out)):
            model, change, weight = at(models, i * width + left), at(changes, i * width + left), splat(own[i], zero)
            target = at(out, i * width + left)
            for j in range(0, count, LANES):
                trained = add(load_first(at(model, j), count - j, zero), load_first(at(change, j), count - j, zero))
                sums = fma(weight, trained, zero)
                for edge in range(starts[i], starts[i + 1]):
                    row = load_first(at(matrix, sources[edge] * width + left + j), count - j, zero)
                    sums = fma(splat(weights[edge], zero), row, sums)
                store_first(at(target, j), count - j, sums)


@kernel
def signs(matrix: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    """Each column's positive values minus its negative ones, by count."""
    for left in range(start, stop, STRETCH):
        count, votes = min(STRETCH, stop - left), at(out, left)
        out[left : left + count] = 0
        for i in range(len(rows)):
            row = at(matrix, rows[i] * matrix.shape[1] + left)
            for j in range(count):
                votes[j] += (row[j] > 0) - (row[j] < 0)


@kernel
def sign_counts(matrix: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    for i in range(len(rows)):
        row, up, down = at(matrix, rows[i] * matrix.shape[1] + start), 0, 0
        for j in range(stop - start):
            up, down = up + (row[j] > 0), down + (row[j] < 0)
        out[i, 0], out[i, 1] = up, down
