"""Each rule as its paper states it: slow, in float64, and sharing no code with fedproof."""

from itertools import combinations

import numpy as np


def mean(x, f):
    return x.mean(axis=0)


def median(x, f):
    return np.median(x, axis=0)


def trimmed_mean(x, f):
    return np.sort(x, axis=0)[f : len(x) - f].mean(axis=0)


def meamed(x, f):
    def central(column):
        middle = np.median(column)
        return np.mean(sorted(column, key=lambda value: (abs(value - middle), value))[: len(x) - f])

    return np.array([central(column) for column in x.T])


def krum_scores(x, f):
    def score(i):
        others = sorted(((x[i] - x[j]) ** 2).sum() for j in range(len(x)) if j != i)
        return sum(others[: max(1, len(x) - f - 2)])

    return np.array([score(i) for i in range(len(x))])


def krum(x, f):
    return x[krum_scores(x, f).argmin()]


def multi_krum(x, f):
    return x[krum_scores(x, f).argsort(kind="stable")[: len(x) - f]].mean(axis=0)


def bulyan(x, f):
    left, picked = list(x), []
    while len(picked) < len(x) - 2 * f:
        picked.append(left.pop(krum_scores(np.array(left), f).argmin()))
    return meamed(np.array(picked), 2 * f)


def fltrust(x, f, reference):
    length, total, trust = np.linalg.norm(reference), np.zeros(x.shape[1]), 0
    for row in x:
        if row @ reference > 0:
            cosine = row @ reference / np.linalg.norm(row) / length
            total, trust = total + cosine * row * length / np.linalg.norm(row), trust + cosine
    return total / (trust or 1)


def two_norm_clip(x, f):
    return clipped(x, 0.1).mean(axis=0)


def clipped(x, bound=None):
    norms = np.linalg.norm(x, axis=1)
    bound = np.median(norms) if bound is None else bound
    return np.array([row * bound / norm if norm > bound else row for row, norm in zip(x, norms, strict=True)])


# Rules that draw take the generator that the server's key gives for their name.


def geometric_median(x, f):
    centre = np.zeros(x.shape[1])
    for _ in range(100):
        distances = np.linalg.norm(x - centre, axis=1)
        if np.median(distances) == 0:
            break
        weights = 1 / np.maximum(distances, 1e-6 * np.median(distances))
        centre = weights @ x / weights.sum()
    return centre


def centered_clipping(x, f, centre=0, radius=None):
    return centre + clipped(x - centre, radius).mean(axis=0)


def _top_direction(x, weights):
    centred = x - weights @ x / weights.sum()
    _, values, vectors = np.linalg.svd(centred * np.sqrt(weights / weights.sum())[:, None], full_matrices=False)
    return values[0] ** 2, centred @ vectors[0]


def caf(x, f):
    weights, tried = np.ones(len(x)), []
    while weights.sum() > len(x) - 2 * f:
        x = np.where(weights[:, None] > 0, x, x[weights.argmax()])  # a dropped outlier would swamp the digits
        variance, offsets = _top_direction(x, weights)
        tried.append((variance, weights @ x / weights.sum()))
        if variance < 1e-18:
            break
        weights = weights * (1 - offsets**2 / (offsets[weights > 0] ** 2).max())
        weights[weights < 1e-9] = 0
    return min(tried, key=lambda pair: pair[0])[1]


def dnc(x, f):
    return x[np.abs(_top_direction(x, np.ones(len(x)))[1]).argsort()[: len(x) - f]].mean(axis=0)


def mda(x, f):
    table = ((x[:, None] - x) ** 2).sum(axis=2)
    return x[list(min(combinations(range(len(x)), len(x) - f), key=lambda s: table[np.ix_(s, s)].max()))].mean(axis=0)


def smea(x, f):
    subsets = (x[list(subset)] for subset in combinations(range(len(x)), len(x) - f))
    return min(subsets, key=lambda rows: np.linalg.norm(rows - rows.mean(axis=0), 2)).mean(axis=0)


def signguard(x, f, random):
    from sklearn.cluster import MeanShift, estimate_bandwidth

    width = max(1, round(0.1 * x.shape[1]))
    signs = np.sign(x[:, (first := random.integers(x.shape[1] - width + 1)) : first + width])
    shares = np.stack([(signs == sign).mean(axis=1) for sign in (1, 0, -1)], axis=1)
    shares /= shares.max(axis=0) + 1e-300
    labels = MeanShift(bandwidth=estimate_bandwidth(shares, quantile=0.5) + 1e-7, cluster_all=False).fit(shares).labels_
    lengths = np.linalg.norm(x, axis=1) / np.median(np.linalg.norm(x, axis=1))
    return clipped(x)[(labels == np.bincount(labels[labels >= 0]).argmax()) & (lengths >= 0.1) & (lengths <= 3)].mean(0)


def _cosines(x):
    units = x / np.linalg.norm(x, axis=1, keepdims=True)
    return units @ units.T


def foolsgold(x, f, histories=0):
    alike = _cosines(x + histories) - np.eye(len(x))
    most = alike.max(axis=1)
    for i, j in np.ndindex(alike.shape):
        alike[i, j] *= most[i] / most[j] if most[i] < most[j] else 1
    unlike = np.clip(1 - alike.max(axis=1), 0, 1)
    unlike = np.clip(unlike / unlike.max(), 1e-300, 0.99)
    weights = np.clip(np.log(unlike / (1 - unlike)) + 0.5, 0, 1)
    return weights @ x / weights.sum()


def flame(x, f):
    from sklearn.cluster import HDBSCAN

    options = {"min_samples": 1, "metric": "precomputed", "allow_single_cluster": True, "copy": True}
    labels = HDBSCAN(len(x) // 2 + 1, **options).fit((1 - _cosines(x)).clip(0)).labels_
    return clipped(x)[labels == 0].mean(axis=0)


def rlr(x, f):
    return np.where(np.abs(np.sign(x).sum(axis=0)) > f, 1, -1) * x.mean(axis=0)


def robust(x, f):
    return dnc(clipped(x), f)


# Pre-aggregators


def clip(x, f):
    return clipped(x)


def arc(x, f):
    return clipped(x, sorted(np.linalg.norm(x, axis=1), reverse=True)[2 * f * (len(x) - f) // len(x)])


def nnm(x, f):
    return np.array([x[np.linalg.norm(x - row, axis=1).argsort()[: len(x) - f]].mean(axis=0) for row in x])


def bucketing(x, f, random):
    places = random.permutation(len(x))
    return np.array([x[places // 2 == bucket].mean(axis=0) for bucket in range((len(x) + 1) // 2)])


def _harmful(x, f, score, measure):
    impacts = [score(median(x, f))[measure] - score(median(np.delete(x, i, 0), f))[measure] for i in range(len(x))]
    return np.argsort(impacts)[-f:]


def err(x, f, score):
    return np.delete(x, _harmful(x, f, score, 0), 0)


def lfr(x, f, score):
    return np.delete(x, _harmful(x, f, score, 1), 0)


def union(x, f, score):
    return np.delete(x, [*_harmful(x, f, score, 0), *_harmful(x, f, score, 1)], 0)
