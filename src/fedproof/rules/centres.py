"""Rules that move a centre towards the updates, and bound how hard any one can pull."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from fedproof.core.settings import Positive
from fedproof.core.updates import Updates

from .base import Decision, HonestMajority, ServerView
from .clip import shortening

Iterations = Annotated[int, Field(ge=1, le=10**4)]

_SETTLED = 1e-5  # the mean of the unit vectors from the centre to the updates, which is 0 at the median


class GeometricMedian(HonestMajority):
    """Find the point with the least summed distance to the updates, by Weiszfeld's steps (Pillutla et al., 2022)."""

    name: ClassVar[str] = "geometric-median"

    iterations: Iterations = 100
    """The most steps. It starts at zero and stops once it has settled."""
    smoothing: Positive | None = None
    """Shorter distances count as this. Left out: a millionth of the median distance."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        decision, distances = Decision(updates.zeros(), lambda: 1.0 * (updates.norms == 0)), updates.norms
        for step in range(self.iterations):
            if not (floor := self.smoothing or 1e-6 * np.median(distances)):  # a majority is at the centre
                break
            weights, centre = 1 / np.maximum(distances, floor), decision.aggregate
            decision = Decision.weighted(updates, weights)
            moved = np.sqrt(Updates.of(centre[None]).squared_distances_to(decision.aggregate)[0])
            if moved * weights.mean() < _SETTLED or step + 1 == self.iterations:
                break
            distances = np.sqrt(updates.squared_distances_to(decision.aggregate))
        return decision


class CenteredClipping(HonestMajority):
    """Move the last aggregate by the mean of the updates' clipped offsets from it (Karimireddy et al., 2021)."""

    name: ClassVar[str] = "centered-clipping"
    tunable: ClassVar[dict[str, list[Any]]] = {"iterations": [1, 3]}

    radius: Positive | None = None
    """The longest offset. Left out: the median one."""
    iterations: Iterations = 1
    """Moves in a round."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        centre = server.state.get("centre")
        for _ in range(self.iterations):
            offsets = updates.norms if centre is None else np.sqrt(updates.squared_distances_to(centre))
            shares = shortening(offsets, self.radius or np.median(offsets)) / updates.n
            pulled = updates.weighted_sum(shares)
            centre = pulled if centre is None else pulled.add_(centre, alpha=1 - shares.sum())
        assert centre is not None
        server.state["centre"] = centre
        return Decision(centre.clone(), lambda: shares)
