"""Searching a line of updates for the one that moves the server's rule furthest, or that Krum still picks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fedproof.rules.krum import krum_scores

from .base import AttackerView

_LADDER = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0]
_CELLAR = [0.25, 0.125, 0.06, 0.03]
_STRIDE, _FOLLOWING = 1.15, 5
_FAR = 1e7
_HALVINGS = 8
_SHORTEST = 1e-3  # of the median honest norm


@dataclass(frozen=True)
class Trial:
    strength: float
    sent: Tensor
    aggregate: Tensor
    damage: float


@dataclass(frozen=True)
class Line:
    """The updates `origin + strength * direction`, as one vector for all attackers or a row for each."""

    view: AttackerView
    origin: Tensor
    direction: Tensor
    damage: Callable[[Tensor], float]  # of an aggregate

    def at(self, strength: float) -> Trial:
        sent = self.origin.add(self.direction, alpha=strength)
        aggregate = self.view.outcome_of(sent)
        return Trial(strength, sent, aggregate, self.damage(aggregate))

    def scan(self) -> Trial:
        """The most damaging strength.

        Damage either grows until the rule saturates, or grows until the rule rejects the update and then falls
        off a cliff. So strengths are doubled until the rule answers as it does to an absurd one, and
        the edge above the best of them is found by halving.
        """
        far = self.at(_FAR)

        def like_far(trial: Trial) -> bool:
            return bool(trial.aggregate.dist(far.aggregate) <= 1e-3 * abs(trial.damage))

        rungs: list[Trial] = []
        for strength in _LADDER:
            if like_far(trial := self.at(strength)):
                break
            rungs.append(trial)
        for strength in _CELLAR:  # a strict rule may turn down even the first rung
            if rungs and max(rungs, key=lambda trial: trial.damage) is not rungs[0]:
                break
            rungs[:0] = [] if like_far(trial := self.at(strength)) else [trial]
        best = max(rungs, key=lambda trial: trial.damage, default=far)
        converging = bool(rungs) and rungs[-1].aggregate.dist(far.aggregate) < 0.2 * far.damage
        if rungs and (best.damage > far.damage or not (converging or rungs[-1].strength == _LADDER[-1])):
            below, above = best.strength / 2, best.strength * 2
            for step in range(_HALVINGS + 2):
                downward = step in (3, 6)  # a smooth peak may lie below
                trial = self.at((best.strength + (below if downward else above)) / 2)
                if trial.damage > best.damage and not like_far(trial):
                    below, above = (below, best.strength) if downward else (best.strength, above)
                    best = trial
                else:
                    below, above = (trial.strength, above) if downward else (below, trial.strength)
        return best if best.damage >= far.damage else far

    def follow(self, strength: float) -> Trial:
        """The best near a strength that was good a round ago, in a few trials."""
        if strength >= _FAR:
            return self.at(_FAR)
        tried, factor = [self.at(strength), self.at(strength * _STRIDE)], _STRIDE
        while len(tried) < _FOLLOWING:
            tried.sort(key=lambda trial: trial.strength)
            place = int(np.argmax([trial.damage for trial in tried]))  # beyond a cliff all tie, and the first wins
            if 0 < place < len(tried) - 1:
                tried.append(self.at((tried[place].strength + tried[place + 1].strength) / 2))
                break
            tried.append(self.at(min(tried[place].strength * factor ** (1 if place else -1), _FAR)))
            factor *= factor
        return max(sorted(tried, key=lambda trial: trial.strength), key=lambda trial: trial.damage)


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
    for copies, f in (
        [(attackers, view.rule.server.f)] if view.insight else [(j, j) for j in range(1, max(attackers, 2))]
    ):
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
