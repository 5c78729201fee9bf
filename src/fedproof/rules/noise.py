"""Noise, which blurs what a backdoor has taught."""

from typing import ClassVar

import numpy as np

from fedproof.core.settings import Positive
from fedproof.core.updates import Updates

from .base import PreAggregator, Prepared, ServerView


class Noise(PreAggregator):
    """Add Gaussian noise to the result of the rule that follows, as in ["clip", "noise", "mean"] (Sun et al., 2019).

    It keeps no privacy account.
    """

    name: ClassVar[str] = "noise"

    std: Positive | None = None
    """The deviation in each coordinate. Left out: a thousandth of the round's median norm."""

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        noise = server.key.at(self.name).normal(1, updates.zeros())[0] * (self.std or 1e-3 * np.median(updates.norms))
        return Prepared(updates, lambda influence: influence, added=noise)
