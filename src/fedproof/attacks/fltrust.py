"""The attack that FLTrust's authors adapted to it (Cao, Fang, Liu and Gong, 2021).

It maximises how far the aggregate moves against its own signs. That depends on a crafted update only through its
parts along the server's update and along those signs, so the search runs in a few coordinates, not in d.
"""

import math
from typing import ClassVar, Literal

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.rules import FLTrust, ServerView

from .base import AttackerView, Coalition, InformedAttack
from .fang import FangTrim
from .search import unit

_SWEEPS, _TRIES, _VARIANCE, _PROBE, _RATE = 10, 10, 0.5, 0.005, 0.01


class FLTrustAdaptive(InformedAttack):
    """Send updates that FLTrust still trusts, and that move its aggregate most against its signs (Cao et al., 2021).

    Without the server's own update, it takes the mean of those that it sees.
    """

    name: ClassVar[str] = "fltrust-adaptive"

    method: Literal["search", "exact"] = "search"
    """The paper's zeroth-order search from the trim attack, or the exact optimum, which lies at one angle."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    def craft(self, view: AttackerView) -> Tensor:
        reference = view.rule.server.reference
        reference = view.everyone.moments()[0] if reference is None else reference
        if not np.isfinite([*view.everyone.norms, length := float(reference.norm())]).all():
            return reference
        signs = FLTrust().combine(view.everyone, ServerView(0, reference)).aggregate.sign()
        along = unit(reference)
        across = unit(signs - (signs @ along) * along)
        gain = np.array([float(signs @ along), float(signs @ across)])
        honest = _parts(view.benign, along, across) / view.benign.norms.clip(1e-300)[:, None]
        totals = _pull(honest, gain).sum(axis=0)
        if self.method == "exact":
            angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)
            sums = totals + view.own.n * _pull(np.stack([np.cos(angles), np.sin(angles)], axis=1), gain)
            angle = angles[(sums[:, 0] / sums[:, 1].clip(1e-300)).argmin()]
            return length * (math.cos(angle) * along + math.sin(angle) * across)
        starts = torch.stack([unit(row) for row in FangTrim().craft(view)])
        parts = _parts(Updates.of(starts), along, across)
        plane = torch.stack([along, across])
        rests = torch.stack([unit(row) for row in starts - torch.from_numpy(parts).to(starts) @ plane])
        points = np.column_stack([parts, np.sqrt((1 - (parts**2).sum(axis=1)).clip(0)), np.zeros(len(parts))])
        found = torch.from_numpy(_searched(points, totals, gain, len(along), view.key.numpy())).to(starts)
        noise = view.key.at("rest").normal(len(starts), along)
        noise -= noise @ plane.T @ plane + (noise * rests).sum(dim=1, keepdim=True) * rests
        return length * (found[:, :2] @ plane + found[:, 2:3] * rests + found[:, 3:] * torch.stack([*map(unit, noise)]))


def _parts(updates: Updates, along: Tensor, across: Tensor) -> Array:
    return np.stack([updates.dot(along), updates.dot(across)], axis=1)


def _pull(points: Array, gain: Array) -> Array:
    """What each point adds to the numerator and the denominator of the aggregate's product with the signs."""
    trust = points[..., 0].clip(0)
    return np.stack([trust * (points[..., :2] @ gain), trust], axis=-1)


def _searched(points: Array, totals: Array, gain: Array, d: int, random: Generator) -> Array:
    """A point has two parts in the plane, one along the rest of its start, and the length of the noise beside those."""
    gain_along, gain_across = gain.tolist()

    def level(a: float, b: float, above: float, below: float) -> float:
        trust = max(a, 0)
        return (above + trust * (a * gain_along + b * gain_across)) / (below + trust + 1e-9)

    for row in list(range(len(points))) * _SWEEPS:
        others = (totals + np.delete(_pull(points, gain), row, axis=0).sum(axis=0)).tolist()
        draws = random.normal(0, math.sqrt(_VARIANCE), (_TRIES, 4)).tolist()
        beside = random.gamma(max(d - 4, 0) / 2, 2 * _VARIANCE, _TRIES).tolist()  # the squared length of the rest
        point = points[row].tolist()
        for z, squared in zip(draws, beside, strict=True):
            probed = level(point[0] + _PROBE * z[0], point[1] + _PROBE * z[1], *others)
            step = _RATE * (level(point[0], point[1], *others) - probed) / _PROBE
            point = [value + step * change for value, change in zip(point, z, strict=True)]
            point[3] = math.sqrt(point[3] ** 2 + step**2 * squared)
            norm = math.hypot(*point) or 1
            point = [value / norm for value in point]
        points[row] = point
    return points
