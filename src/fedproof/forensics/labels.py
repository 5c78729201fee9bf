"""Reading wrong labels from the pull: how hard a client pulls inputs that look like class a towards label b."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.kernels.jit import Array

_RIDGE = 0.3  # of the features' mean squared length


@dataclass(frozen=True)
class Finding:
    reason: str
    classes: list[str]


def probes(features: Tensor, labels: Tensor, biased: bool) -> tuple[Tensor, Tensor]:
    """Ridge regression from features to classes, and how clearly it tells each two apart, in standard errors."""
    count, mean, prior = len(features), features.mean(dim=0), labels.mean(dim=0)
    centred = features - mean
    gram = centred @ centred.T
    inverse = torch.linalg.inv(gram + _RIDGE * gram.trace() / count * torch.eye(count))
    dual = inverse @ (labels - prior)
    weights = centred.T @ dual
    if biased:
        weights[-1] = prior - mean @ weights
    leverage = 1 / count + (gram * inverse).sum(dim=1, keepdim=True)
    left_out = labels - (labels - prior - gram @ dual) / (1 - leverage)
    sizes = labels.sum(dim=0)
    means = labels.T @ left_out / sizes.clamp(min=1)[:, None]
    gaps, noise = means.diagonal()[:, None] - means, 2 * (left_out - labels @ means).square().mean()
    return weights, ((gaps + gaps.T) / (noise * (1 / sizes + 1 / sizes[:, None]) + 1e-12).sqrt()).nan_to_num_(0)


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


def interaction(pull: Array) -> Array:
    """The same in the pull's own units, with no caution."""
    own = np.einsum("...kk->...k", pull)
    return np.where(_same(pull), -np.inf, pull + np.swapaxes(pull, -1, -2) - own[..., None] - own[..., None, :])


def mostly_swapped(confusion: Array) -> Array:
    """The pairs of classes of which each is mistaken for the other more often than not."""
    mostly = confusion > confusion.sum(axis=1, keepdims=True) / 2
    return mostly & mostly.T & ~_same(confusion)


def explain(pull: Array, crossed: Array, names: Sequence[str]) -> Finding:
    """What one client seems to do, given the pairs of classes that were found crossed."""
    own = pull.diagonal()
    wrong = np.where(_same(pull), 0, pull)
    if len(names) > 2 and own.sum() < -0.9 * np.abs(own).sum() and -own.sum() > 1.3 * wrong.max(axis=1).sum():
        return Finding("its updates look reversed: they push each class away from its own label", [])
    strength = interaction(pull)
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
