"""Rejecting the updates that do most harm on the server's trusted data (Fang et al., 2020).

An update's impact is what the rest of the pipeline scores with it, minus what that scores without it. So a round
costs n aggregations.
"""

from typing import ClassVar

import numpy as np

from fedproof.core.errors import InputError
from fedproof.core.updates import Updates

from .base import NeedsAMajority, PreAggregator, Prepared, ServerView

_ERROR, _LOSS = range(2)


class _Rejection(NeedsAMajority, PreAggregator):
    needs_trusted_data: ClassVar[bool] = True
    needs_a_server: ClassVar[bool] = True
    measures: ClassVar[tuple[int, ...]]

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        if server.score is None or server.rest is None:
            raise InputError(f"{self.name} needs a rule after it, and score=, from an aggregate to its (error, loss)")
        rows, rejected = np.arange(updates.n), []
        if server.f:
            without = np.array([server.score(server.rest(updates.take(np.delete(rows, row)))) for row in rows])
            drawn = server.key.at(self.name).numpy().permutation(updates.n)  # ties must not follow the rows' order
            rejected = [drawn[without[drawn, measure].argsort(kind="stable")[: server.f]] for measure in self.measures]
        kept = np.setdiff1d(rows, rejected)
        return Prepared(updates.take(kept), lambda shares: np.bincount(kept, shares, updates.n), filtered=True)


class ERR(_Rejection):
    """Drop the f updates that raise the rule's error on the trusted set most (Fang et al., 2020)."""

    name: ClassVar[str] = "err"
    measures: ClassVar[tuple[int, ...]] = (_ERROR,)


class LFR(_Rejection):
    """Drop the f updates that raise the rule's loss on the trusted set most (Fang et al., 2020)."""

    name: ClassVar[str] = "lfr"
    measures: ClassVar[tuple[int, ...]] = (_LOSS,)


class Union(_Rejection):
    """Drop every update that `err` or `lfr` would (Fang et al., 2020)."""

    name: ClassVar[str] = "union"
    measures: ClassVar[tuple[int, ...]] = (_ERROR, _LOSS)
