"""Rules that count signs."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from fedproof.core.errors import TooFewUpdates
from fedproof.core.settings import Count
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, HonestMajority, Rule, ServerView
from .clip import shortening


class SignGuard(Rule):
    """Average the updates of usual length whose shares of signs form the largest cluster (Xu et al., 2022).

    Usual is 0.1 to 3 times the median norm, and they are clipped to that median.
    """

    name: ClassVar[str] = "signguard"
    compares_pairs: ClassVar[bool] = True
    tunable: ClassVar[dict[str, list[Any]]] = {"share": [0.1, 0.5]}

    share: Annotated[float, Field(gt=0, le=1)] = 0.1
    """Signs are counted on a random stretch of this share of the coordinates."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        width, usual = max(1, round(self.share * updates.d)), np.median(updates.norms)
        first = int(server.key.at(self.name).numpy().integers(updates.d - width + 1))
        up, down = updates.sign_counts(slice(first, first + width)).T
        counts = np.stack([up, width - up - down, down], axis=1)
        kept = _largest_cluster(counts / counts.max(axis=0).clip(1))
        kept &= (updates.norms >= 0.1 * usual) & (updates.norms <= 3 * usual)
        if not kept.any():
            raise TooFewUpdates("no update passed both of signguard's filters")
        shares = kept * shortening(updates.norms, usual)
        return Decision(updates.weighted_sum(shares / kept.sum()), lambda: shares)


class RLR(HonestMajority):
    """Take the mean, but reverse it in each coordinate where too few signs agree (Ozdayi et al., 2021).

    It is aimed at backdoors, and does not bound an update's length.
    """

    name: ClassVar[str] = "rlr"

    threshold: Count | None = None
    """The least absolute sum of signs that keeps a coordinate's direction. Left out: f + 1."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        mean = Decision.weighted(updates, np.ones(updates.n))
        agreed = updates.sign_sums().abs() >= (self.threshold or server.f + 1)
        return Decision(mean.aggregate.where(agreed, -mean.aggregate), mean.explain)


def _largest_cluster(points: Array) -> Array:
    """Mean shift with a flat kernel, from all points at once. scikit-learn's takes them in turn, 100 times slower."""

    def gaps(origins: Array, targets: Array) -> Array:
        return np.sqrt(sum(np.subtract.outer(a, b) ** 2 for a, b in zip(origins.T, targets.T, strict=True)))

    width = np.sort(gaps(points, points))[:, max(1, len(points) // 2) - 1].mean() + 1e-9
    modes = points
    for _ in range(300):
        near = gaps(modes := np.unique(modes, axis=0), points) <= width
        modes, before = (near[:, :, None] * points).sum(axis=1) / near.sum(axis=1, keepdims=True), modes
        if np.abs(modes - before).max() <= 1e-9:
            break
    centres: list[Array] = []
    for mode in modes[np.lexsort([*modes.T[::-1], near.sum(axis=1)])[::-1]]:  # the best supported first
        if all(np.linalg.norm(mode - centre) > width for centre in centres):
            centres.append(mode)
    table = gaps(points, np.array(centres))
    labels = np.where(table.min(axis=1) <= width, table.argmin(axis=1), -1)
    return labels == np.bincount(labels[labels >= 0]).argmax()
