"""Local model poisoning (Fang, Cao, Jia and Gong, 2020): push each weight against the way it would move."""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from .base import AttackerView, Coalition, InformedAttack
from .search import longest_picked

_JITTER = 1e-3  # of the crafted norm. The paper's is absolute, and so suits only its own model and rate


class FangKrum(InformedAttack):
    """Send near-identical reversed sign vectors, as long as Krum would still pick one (Fang et al., 2020)."""

    name: ClassVar[str] = "fang-krum"

    def craft(self, view: AttackerView) -> Tensor:
        benign, attackers = view.benign, view.own.n
        step = view.rule(view.everyone) if view.insight else view.own.moments()[0]
        direction = _signs(step) / -math.sqrt(benign.d)
        length = longest_picked(view, direction, shrink=0.5)
        jitter = view.key.uniform(attackers, direction).sub_(0.5).mul_(_JITTER * length / math.sqrt(benign.d))
        jitter[0] = 0
        return jitter.add_(direction, alpha=length)


class FangTrim(InformedAttack):
    """Send values just beyond the honest range, on the side that holds each weight back (Fang et al., 2020).

    It is aimed at the trimmed mean and the median, and works on updates, not on whole models.
    """

    name: ClassVar[str] = "fang-trim"

    b: Annotated[float, Field(gt=1, le=1e30)] = 2.0
    """With full knowledge, values lie within this factor of the honest extreme."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    def craft(self, view: AttackerView) -> Tensor:
        # The mean gives the direction, as in the authors' later code. The median's own signs would cancel out.
        mean, deviation = view.everyone.moments()
        signs = _signs(mean)
        if view.insight:
            near = torch.where(signs > 0, *view.benign.extremes())
            far = torch.where(near * signs < 0, near * self.b, near / self.b)
        else:
            near, far = mean - 3 * signs * deviation, mean - 4 * signs * deviation
        draws = view.key.uniform(view.own.n, near)
        return torch.addcmul(near, draws, far - near, out=draws)


def _signs(step: Tensor) -> Tensor:
    """Which way each weight would move with no attack. Zero counts as down."""
    return (step > 0).to(step.dtype).mul_(2).sub_(1)
