"""Rules that compare the updates' directions."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, Rule, ServerView
from .clip import shortening


def cosines(updates: Updates) -> Array:
    """Between all pairs. An update of length zero has cosine 0 with any."""
    moves = updates.norms > 0
    units = updates.scaled(np.divide(1, updates.norms, out=np.zeros(updates.n), where=moves))
    return (1 - units.squared_distances / 2) * np.outer(moves, moves)


class FoolsGold(Rule):
    """Turn down clients whose summed updates so far point the same way as another's (Fung et al., 2020).

    It is aimed at Sybils. It misses a lone attacker, and punishes honest clients with like data.
    """

    name: ClassVar[str] = "foolsgold"
    compares_pairs: ClassVar[bool] = True
    remembers_clients: ClassVar[bool] = True

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        histories, ids, sums = server.state.get("histories", {}), updates.ids.tolist(), updates.matrix
        for client, row in zip(ids, sums, strict=True):
            row.add_(histories.get(client, 0)).nan_to_num_()
        rows = sums if histories.keys() <= set(ids) else map(torch.clone, sums)  # a view would keep its whole round
        server.state["histories"] = histories | dict(zip(ids, rows, strict=True))
        alike = cosines(Updates.of(sums)) * (1 - np.eye(updates.n))
        most = alike.max(axis=1)
        pardon = np.divide(most[:, None], most, out=np.ones_like(alike), where=most[:, None] < most)
        unlike = (1 - (alike * pardon).max(axis=1)).clip(0, 1)
        unlike = (unlike / unlike.max() if unlike.max() > 1e-6 else 0 * unlike).clip(1e-9, 0.99)
        weights = (np.log(unlike / (1 - unlike)) + 0.5).clip(0, 1)
        return Decision(updates.weighted_sum(weights / (weights.sum() or 1)), lambda: weights)


class FLAME(Rule):
    """Average the tightest majority by direction, clipped to the median norm, and add noise (Nguyen et al., 2022)."""

    name: ClassVar[str] = "flame"
    compares_pairs: ClassVar[bool] = True
    tunable: ClassVar[dict[str, list[Any]]] = {"noise": [0.001, 0.0001]}

    noise: Annotated[float, Field(ge=0, le=1e6)] = 0.001
    """The deviation in each coordinate, as a share of the median norm."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        kept, usual = _first_majority(1 - cosines(updates)), float(np.median(updates.norms))
        shares = kept * shortening(updates.norms, usual)
        mean = updates.weighted_sum(shares / kept.sum())
        if self.noise:
            mean += server.key.at(self.name).normal(1, mean)[0] * (self.noise * usual)
        return Decision(mean, lambda: shares)


def _first_majority(gaps: Array) -> Array:
    """The first single-linkage cluster to hold a majority. It is what HDBSCAN finds with the paper's settings."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(gaps) == 1:
        return np.ones(1, bool)
    merges = linkage(gaps[np.triu_indices(len(gaps), 1)].clip(0), "single")
    labels = fcluster(merges, merges[merges[:, 3] > len(gaps) / 2][0, 2] + 1e-6, "distance")
    return labels == np.bincount(labels).argmax()
