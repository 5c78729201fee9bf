"""Searching a line of updates for the one that moves the server's rule furthest."""

from dataclasses import dataclass

from torch import Tensor

from .base import AttackerView

_LADDER = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0]
_FAR = 1e7
_HALVINGS = 8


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
