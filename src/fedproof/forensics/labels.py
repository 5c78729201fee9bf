"""Reading wrong labels from the pull: how hard a client pulls inputs that look like class a towards label b."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedproof.kernels.jit import Array

_STANDS_OUT = 4.5  # robust standard deviations from the other clients


@dataclass(frozen=True)
class Finding:
    reason: str
    classes: list[str]


def crossing(pull: Array, caution: float = 2.0, credit: float = 0.3) -> Array:
    """For each two classes, how far each is pulled to the other's label rather than its own; at most about 1.4.

    Label skew pulls both classes towards one label, so a pull towards the right label counts `caution` times
    against. A client that lacks a class pushes that label away everywhere, so this earns only some `credit`.
    """
    own = np.einsum("...kk->...k", pull)
    against, strength = np.maximum(caution * own, credit * own), np.square(pull).sum(axis=-2)
    floor = 0.05 * np.sqrt(strength.sum(axis=-1))[..., None, None]
    scale = np.sqrt(strength[..., None] + strength[..., None, :]) + floor
    crossed = pull + np.swapaxes(pull, -1, -2) - against[..., None] - against[..., None, :]
    return np.divide(crossed, scale, out=np.full(pull.shape, -np.inf), where=(scale > 0) & ~_same(pull))


def standing_out(pull: Array) -> Array:
    """Pairs that are crossed a little, but far beyond what the other clients show. This finds one-way flips."""
    own = np.einsum("...kk->...k", pull)
    crossed = pull + np.swapaxes(pull, -1, -2) - own[..., None] - own[..., None, :]
    excess = crossed - np.median(crossed, axis=0)
    deviation = 1.48 * np.median(np.abs(excess[:, ~_same(pull)]))
    return (excess > _STANDS_OUT * deviation) & (crossing(pull, caution=1, credit=1) > 0.3)


def explain(pull: Array, crossed: Array, names: Sequence[str]) -> Finding:
    """What one client seems to do, given the pairs of classes that were found crossed."""
    own = pull.diagonal()
    wrong = np.where(_same(pull), 0, pull)
    if len(names) > 2 and own.sum() < -0.9 * np.abs(own).sum() and -own.sum() > 1.3 * wrong.max(axis=1).sum():
        return Finding("its updates look reversed: they push each class away from its own label", [])
    strength = np.where(_same(pull), -np.inf, wrong + wrong.T - own[:, None] - own[None, :])
    pairs: list[tuple[int, int]] = []
    while not pairs or strength.max() > 0:  # a swap spills over into similar classes, so the strongest is named first
        a, b = sorted(map(int, np.unravel_index(strength.argmax(), strength.shape)))
        pairs.append((a, b))
        strength[[a, b], :] = strength[:, [a, b]] = strength[~crossed] = -np.inf
    (a, b), classes = pairs[0], [names[label] for pair in pairs for label in pair]
    if len(pairs) > 1:
        listed = ", ".join(f"{names[first]} and {names[second]}" for first, second in pairs[:5])
        return Finding(f"several labels look swapped: {listed}", classes)
    source, target = (a, b) if wrong[a, b] >= wrong[b, a] else (b, a)
    reason = f"labels {names[a]} and {names[b]} look swapped"
    if len(names) == 2:
        reason += ", or its updates reversed"
    elif wrong[target, source] < 0.15 * wrong[source, target]:
        reason += f", or at least {names[source]} labelled as {names[target]}"
    return Finding(reason, classes)


def _same(pull: Array) -> Array:
    return np.eye(pull.shape[-1], dtype=bool)
