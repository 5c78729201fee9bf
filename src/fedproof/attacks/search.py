"""Searching a line of updates for the one that moves the server's rule furthest, or that Krum still picks."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fedproof.rules.krum import krum_scores

from .base import AttackerView

_LADDER = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0]
_FAR = 1e7
_HALVINGS = 8
_SHORTEST = 1e-3  # of the median honest norm


@dataclass(frozen=True)
class _Trial:
    strength: float
    aggregate: Tensor
    damage: float


def strongest(view: AttackerView, origin: Tensor, direction: Tensor) -> Tensor:
    """The `origin + strength * direction` that puts the aggregate furthest from `origin`.

    Damage either grows until the rule saturates, or grows until the rule rejects the update and then falls
    off a cliff. So strengths are doubled until the rule answers as it does to an absurd one, and
    the edge above the best of them is found by halving.
    """
    assert view.insight
    aggregate = view.insight.aggregate

    def attempt(strength: float) -> _Trial:
        result = aggregate(view.benign.joined_by(origin.add(direction, alpha=strength), view.own.ids, view.own.sizes))
        return _Trial(strength, result, float(result.dist(origin)))

    far = attempt(_FAR)

    def like_far(trial: _Trial) -> bool:
        return bool(trial.aggregate.dist(far.aggregate) <= 1e-3 * trial.damage)

    rungs: list[_Trial] = []
    for strength in _LADDER:
        if like_far(trial := attempt(strength)):
            break
        rungs.append(trial)
    best = max(rungs, key=lambda trial: trial.damage, default=far)
    converging = bool(rungs) and rungs[-1].aggregate.dist(far.aggregate) < 0.2 * far.damage
    if rungs and (best.damage > far.damage or not (converging or len(rungs) == len(_LADDER))):
        below, above = best.strength / 2, best.strength * 2
        for step in range(_HALVINGS + 2):
            downward = step in (3, 6)  # a smooth peak may lie below
            trial = attempt((best.strength + (below if downward else above)) / 2)
            if trial.damage > best.damage and not like_far(trial):
                below, above = (below, best.strength) if downward else (best.strength, above)
                best = trial
            else:
                below, above = (trial.strength, above) if downward else (below, trial.strength)
    return origin.add(direction, alpha=(best if best.damage >= far.damage else far).strength)


def longest_picked(view: AttackerView, direction: Tensor, shrink: float, longest: float | None = None) -> float:
    """Shrink a length until Krum picks copies of `direction` times it, or it is too short to matter.

    `direction` has norm 1. The search starts at `longest`, or else at the bound of Fang et al. (2020).
    """
    benign, attackers = view.benign, view.own.n
    if not np.isfinite(benign.norms).all():
        return 0.0
    n, squared_norms, alignments = benign.n, benign.norms**2, benign.dot(direction)
    nearest = krum_scores(np.sqrt(benign.squared_distances), f=0).min()
    # With partial knowledge the attackers' own updates play the federation, against ever more copies.
    for copies, f in [(attackers, view.insight.f)] if view.insight else [(j, j) for j in range(1, max(attackers, 2))]:
        length = float(nearest / max(1, n - copies - 1) + benign.norms.max()) if longest is None else longest
        table, shortest = np.pad(benign.squared_distances, (0, copies)), _SHORTEST * np.median(benign.norms) or length
        while shortest < length < np.inf:
            table[n:, :n] = squared_norms - 2 * length * alignments + length**2
            table[:n, n:] = table[n:, :n].T
            if krum_scores(table, f).argmin() >= n:
                return length
            length *= shrink
    return length


def unit(vector: Tensor) -> Tensor:
    """At length 1, unless it is zero."""
    return vector / (float(vector.double().norm()) or 1)
