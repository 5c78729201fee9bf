"""Bounding the length of updates."""

from typing import ClassVar

import numpy as np

from fedproof.core.settings import Positive
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, NeedsAMajority, PreAggregator, Prepared, Rule, ServerView


class Clip(PreAggregator):
    """Shorten each update that is longer than a bound. It goes before a rule: ["clip", "mean"]."""

    name: ClassVar[str] = "clip"

    norm: Positive | None = None
    """The bound on the L2 norm. Left out: each round's median norm."""

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        return _clipped(updates, self.norm or np.median(updates.norms))


class ARC(NeedsAMajority, PreAggregator):
    """Shorten the longest 2f(n - f) / n updates to the length of the next (Allouah et al., 2025). It goes first."""

    name: ClassVar[str] = "arc"

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        clipped = 2 * server.f * (updates.n - server.f) // updates.n
        return _clipped(updates, np.sort(updates.norms)[-1 - clipped])


class TwoNormClip(Rule):
    """Among peers: the mean, with a loose bound on one's own update and a tight one on neighbours (Yar et al., 2023).

    The bounds are absolute, so scale them to your model and optimiser. Alone, it takes every row for a neighbour's.
    """

    name: ClassVar[str] = "two-norm-clip"
    needs_own_row: ClassVar[bool] = True

    own: Positive = 1.0
    """The bound on the peer's own update."""
    neighbours: Positive = 0.1
    """The bound on each neighbour's model minus its own."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        factors = shortening(updates.norms, np.where(np.arange(updates.n) == server.own, self.own, self.neighbours))
        return Decision(updates.weighted_sum(factors / updates.n), lambda: factors)


def _clipped(updates: Updates, bound: float) -> Prepared:
    factors = shortening(updates.norms, bound)
    return Prepared(updates.scaled(factors), lambda influence: influence * factors)


def shortening(lengths: Array, bounds: Array | float) -> Array:
    return np.divide(bounds, lengths, out=np.ones(len(lengths)), where=lengths > bounds)
