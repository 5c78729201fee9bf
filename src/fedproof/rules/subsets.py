"""Rules that average the best subset of n - f updates. Among equals they keep the earlier rows."""

import math
from itertools import combinations
from typing import ClassVar

import numpy as np
import torch

from fedproof.core.errors import NotApplicable
from fedproof.core.updates import Updates
from fedproof.kernels import distances

from .base import Decision, HonestMajority, ServerView

_MOST_REMOVALS = 20
_MOST_VALUES = 30_000_000  # in the distance tables of all subsets together


class MDA(HonestMajority):
    """Average the n - f updates with the smallest diameter (El Mhamdi et al., 2018). It takes f up to 20."""

    name: ClassVar[str] = "mda"
    compares_pairs: ClassVar[bool] = True

    def check(self, n: int, f: int) -> None:
        if f > _MOST_REMOVALS:
            raise NotApplicable(f"mda may have to try 2^f subsets, which is too many at f = {f}; use multi-krum or caf")

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        removed, table = np.zeros(updates.n, bool), updates.squared_distances
        if server.f:
            first, second = np.triu_indices(updates.n, 1)
            order = np.argsort(-table[first, second], kind="stable")
            first, second = first[order], second[order]
            swap = table.sum(axis=1)[first] < table.sum(axis=1)[second]  # an outlier that stays forces many others out
            distances.least_diameter(
                table, np.where(swap, second, first), np.where(swap, first, second), server.f, removed
            )
        return Decision.pick(updates, np.flatnonzero(~removed))


class SMEA(HonestMajority):
    """Average the n - f updates whose covariance has the smallest top eigenvalue (Allouah et al., 2023).

    It tries every subset, so it takes about 25 clients at most when a fifth may attack.
    """

    name: ClassVar[str] = "smea"
    compares_pairs: ClassVar[bool] = True

    def check(self, n: int, f: int) -> None:
        if math.comb(n, f) * (n - f) ** 2 > _MOST_VALUES:
            raise NotApplicable(f"smea would have to try too many subsets of {n - f} among {n} updates; use caf")

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        subsets = torch.tensor(list(combinations(range(updates.n), updates.n - server.f)))
        table, spreads = torch.from_numpy(updates.squared_distances), []
        for some in subsets.split(1024):
            tables = table[some[:, :, None], some[:, None, :]]
            tables = tables - tables.mean(dim=1, keepdim=True)
            spreads.append(torch.linalg.eigvalsh(tables.mean(dim=2, keepdim=True) - tables)[:, -1])
        spread = torch.cat(spreads)
        return Decision.pick(updates, subsets[spread <= spread.min() * (1 + 1e-12)][0].numpy())
