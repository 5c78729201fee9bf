"""Rules that look along the direction in which the updates spread most. Colluders stand out there."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from fedproof.core.errors import TooFewUpdates
from fedproof.core.settings import Count
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

from .base import Decision, HonestMajority, ServerView

_DENSE = 150  # updates, beyond which only the top eigenvector is worth finding


def principal(squared_distances: Array, weights: Array) -> tuple[float, Array]:
    """The weighted covariance's top eigenvalue, and each update's offset from the mean along that direction."""
    shares, unit = weights / weights.sum(), squared_distances.max() or 1
    table = torch.from_numpy(squared_distances / unit)
    means, roots = table @ torch.from_numpy(shares), torch.from_numpy(shares).sqrt()
    gram = table.sub_(means).sub_(means[:, None]).add_(float(means.numpy() @ shares)).mul_(-0.5).mul_(roots)
    if len(gram) <= _DENSE or not gram.any():
        values, vectors = (part.numpy() for part in torch.linalg.eigh(gram * roots[:, None]))
    else:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(
            (gram * roots[:, None]).numpy(), 1, which="LA", v0=np.cos(np.arange(len(gram))), tol=1e-6
        )
    if values[-1] <= 0:
        return 0.0, np.zeros(len(gram))
    return values[-1] * unit, (gram @ torch.from_numpy(vectors[:, -1])).numpy() * np.sqrt(unit / values[-1])


class CAF(HonestMajority):
    """Keep lowering the weights of the updates furthest along the top eigenvector (Allouah et al., 2025).

    The result is the weighted mean at which the top eigenvalue was smallest.
    """

    name: ClassVar[str] = "caf"
    compares_pairs: ClassVar[bool] = True

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        weights, best, lowest = np.ones(updates.n), np.ones(updates.n), np.inf
        while weights.sum() > updates.n - 2 * server.f and lowest > 0:
            left = np.flatnonzero(weights)
            variance, offsets = principal(updates.squared_distances[np.ix_(left, left)], weights[left])
            if variance < lowest:
                best, lowest = weights.copy(), variance
            factors = 1 - (offsets / (np.abs(offsets).max() or 1)) ** 2
            weights[left] *= factors * (factors > 1e-9)  # copies of the furthest go with it, whatever the rounding
        return Decision.weighted(updates, best)


class DnC(HonestMajority):
    """Drop the updates furthest along the top singular vector of some coordinates (Shejwalkar and Houmansadr, 2021)."""

    name: ClassVar[str] = "dnc"
    compares_pairs: ClassVar[bool] = True
    tunable: ClassVar[dict[str, list[Any]]] = {"c": [1.0, 1.5]}

    coordinates: Count = 10_000
    """How many are drawn."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """Draws. An update must survive all of them."""
    c: Annotated[float, Field(gt=0, le=2)] = 1.0
    """Each draw drops c times f updates."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        kept, random = np.arange(updates.n), server.key.at(self.name).numpy()
        for _ in range(self.repeats):
            sample = updates
            if self.coordinates < updates.d:
                places = np.sort(random.choice(updates.d, self.coordinates, replace=False))
                sample = Updates.of(updates.columns(torch.from_numpy(places)))
            offsets = principal(sample.squared_distances, np.ones(updates.n))[1]
            kept = np.intersect1d(kept, np.abs(offsets).argsort(kind="stable")[: updates.n - int(self.c * server.f)])
        if not len(kept):
            raise TooFewUpdates("no update survived all of dnc's draws")
        return Decision.pick(updates, kept)
