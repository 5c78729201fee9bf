"""Rules that treat each coordinate on its own."""

from typing import ClassVar

import numpy as np

from fedproof.core.updates import Updates
from fedproof.kernels import ranks
from fedproof.kernels.jit import Array

from .base import Decision, HonestMajority, ServerView


class Median(HonestMajority):
    """Take each coordinate's median; for even n, the mean of the middle two (Yin et al., 2018)."""

    name: ClassVar[str] = "median"

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return _trimmed(updates, (updates.n - 1) // 2)


class TrimmedMean(HonestMajority):
    """Drop each coordinate's f smallest and f largest values and average the rest (Yin et al., 2018)."""

    name: ClassVar[str] = "trimmed-mean"

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return _trimmed(updates, server.f)


class Meamed(HonestMajority):
    """Average each coordinate's n - f values nearest the median (Xie et al., 2018)."""

    name: ClassVar[str] = "meamed"

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return around_median(updates, updates.n - server.f)


def around_median(updates: Updates, keep: int) -> Decision:
    def explain() -> Array:
        sample = updates.column_sample.astype(np.float64)
        middle = np.sort(sample)[:, (updates.n - 1) // 2 : updates.n // 2 + 1].mean(axis=1, keepdims=True)
        return _times_kept(np.abs(sample - middle), 0, keep)

    return Decision(updates.central_mean(keep), explain)


def _trimmed(updates: Updates, trim: int) -> Decision:
    return Decision(updates.trimmed_mean(trim), lambda: _times_kept(updates.column_sample, trim, updates.n - trim))


def _times_kept(columns: Array, low: int, high: int) -> Array:
    counts = np.zeros(columns.shape[1])
    ranks.window_shares(columns, np.sort(columns), low, high, counts)
    return counts
