"""Pre-aggregators that average updates with each other, so that honest ones differ less."""

from typing import Any, ClassVar

import numpy as np

from fedproof.core.settings import Count
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import NeedsAMajority, PreAggregator, Prepared, ServerView


class NNM(NeedsAMajority, PreAggregator):
    """Replace each update by the mean of its n - f nearest, itself included (Allouah et al., 2023)."""

    name: ClassVar[str] = "nnm"
    compares_pairs: ClassVar[bool] = True

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        members = np.zeros((updates.n, updates.n))
        np.put_along_axis(
            members, updates.squared_distances.argsort(kind="stable")[:, : updates.n - server.f], 1, axis=1
        )
        return _means(updates, members, updates.ids)


class Bucketing(PreAggregator):
    """Average the updates in random buckets (Karimireddy et al., 2022). The rule sees fewer, with the same f."""

    name: ClassVar[str] = "bucketing"
    compares_pairs: ClassVar[bool] = True
    tunable: ClassVar[dict[str, list[Any]]] = {"size": [2, 3]}

    size: Count = 2
    """Updates in a bucket."""

    def rows_from(self, n: int) -> int:
        return -(-n // self.size)

    def prepare(self, updates: Updates, server: ServerView) -> Prepared:
        buckets, drawn = np.arange(self.rows_from(updates.n)), server.key.at(self.name).numpy().permutation(updates.n)
        return _means(updates, 1.0 * (drawn // self.size == buckets[:, None]), buckets)


def _means(updates: Updates, members: Array, ids: Array) -> Prepared:
    shares = members / members.sum(axis=1, keepdims=True)
    return Prepared(updates.mixed(shares, ids), lambda influence: influence @ shares)
