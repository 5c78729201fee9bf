"""Bounding the length of updates."""

from typing import ClassVar

import numpy as np

from fedproof.core.settings import Positive
from fedproof.core.updates import Updates

from .base import PreAggregator, Prepared, ServerView


class Clip(PreAggregator):
    """Shorten each update that is longer than a bound. It goes before a rule: ["clip", "mean"]."""

    name: ClassVar[str] = "clip"

    norm: Positive | None = None
    """The bound on the L2 norm. Left out: each round's median norm."""

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        bound = self.norm or np.median(updates.norms)
        factors = np.divide(bound, updates.norms, out=np.ones(updates.n), where=updates.norms > bound)
        return Prepared(updates.scaled(factors), lambda influence: influence * factors)
