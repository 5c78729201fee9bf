"""Each rule as its paper states it: slow, in float64, and sharing no code with fedproof."""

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
