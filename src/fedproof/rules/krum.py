"""Rules that select updates by their distance to the others. Ties go to the earlier row."""

from typing import ClassVar

import numpy as np

from fedproof.core.errors import NotApplicable
from fedproof.core.settings import Count
from fedproof.core.updates import Updates
from fedproof.kernels import distances
from fedproof.kernels.jit import Array

from .base import Decision, Rule, ServerView
from .coordinate import around_median


def krum_scores(squared_distances: Array, f: int) -> Array:
    """Each update's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(squared_distances) - f - 2)
    return np.sort(squared_distances)[:, : neighbours + 1].sum(axis=1)  # one more: its own, which is 0


class Krum(Rule):
    """Pick the update closest to its n - f - 2 nearest neighbours (Blanchard et al., 2017)."""

    name: ClassVar[str] = "krum"
    condition: ClassVar[str] = "n >= 2f + 3"
    compares_pairs: ClassVar[bool] = True

    def limit(self, n: int) -> int:
        return (n - 3) // 2

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return Decision.pick(updates, krum_scores(updates.squared_distances, server.f).argmin())


class MultiKrum(Krum):
    """Average the m updates with the best Krum scores (Blanchard et al., 2017)."""

    name: ClassVar[str] = "multi-krum"

    m: Count | None = None
    """How many to average. Left out: n - f."""

    def check(self, n: int, f: int) -> None:
        if self.m and self.m > n:
            raise NotApplicable(f"multi-krum can't average m = {self.m} of {n} updates; lower m")

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        ranking = krum_scores(updates.squared_distances, server.f).argsort(kind="stable")
        return Decision.pick(updates, ranking[: self.m or updates.n - server.f])


class Bulyan(Rule):
    """Pick n - 2f updates by repeated Krum, then average near each median (El Mhamdi et al., 2018).

    In each coordinate, the n - 4f picked values nearest their median are averaged.
    """

    name: ClassVar[str] = "bulyan"
    condition: ClassVar[str] = "n >= 4f + 3"
    compares_pairs: ClassVar[bool] = True

    def limit(self, n: int) -> int:
        return (n - 3) // 4

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        n, f, table = updates.n, server.f, updates.squared_distances
        picked = np.empty(n - 2 * f, np.int64)
        distances.peel(table, table.argsort(), np.maximum(1, n - f - 2 - np.arange(len(picked))), picked)
        picked.sort()
        central = around_median(updates.take(picked), n - 4 * f)
        return Decision(central.aggregate, lambda: np.bincount(picked, central.influence, minlength=n))
