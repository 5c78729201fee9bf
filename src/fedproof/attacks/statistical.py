"""Attacks that are placed by the honest updates' mean and spread."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.rules.spectral import principal

from .base import AttackerView, Coalition, InformedAttack
from .search import Line, unit


class IPM(InformedAttack):
    """Send the honest mean times minus epsilon: inner product manipulation (Xie et al., 2019)."""

    name: ClassVar[str] = "ipm"

    epsilon: Annotated[float, Field(gt=0, le=1e30)] | Literal["search"] = 2.0
    """The strength, or "search" for the worst against the rule in each round."""

    def craft(self, view: AttackerView) -> Tensor:
        mean = view.benign.moments()[0]
        if self.epsilon != "search":
            return mean * -self.epsilon
        return Line(view, torch.zeros_like(mean), -mean, lambda aggregate: float(aggregate.dist(mean))).scan().sent


class _WithinReach(InformedAttack):
    direction: Literal["std", "mean", "sign"] = "std"
    """What is subtracted from the honest mean: a multiple of the deviation, of that mean, or of its signs."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    @abstractmethod
    def reach(self, benign: Updates, squared_gaps: Array, alignments: Array) -> float:
        """How far it may go, given each update's squared distance from the mean and its offset along the way."""

    def craft(self, view: AttackerView) -> Tensor:
        mean, deviation = view.benign.moments()
        way = -unit({"std": deviation, "mean": mean, "sign": mean.sign()}[self.direction])
        alignments = view.benign.dot(way) - float(mean @ way)
        return mean + way * self.reach(view.benign, view.benign.squared_distances_to(mean), alignments)


class MinMax(_WithinReach):
    """Go as far as stays within the honest diameter of every honest update (Shejwalkar and Houmansadr, 2021)."""

    name: ClassVar[str] = "min-max"

    def reach(self, benign: Updates, squared_gaps: Array, alignments: Array) -> float:
        slack = (benign.squared_distances.max() - squared_gaps).clip(0)
        return float((alignments + np.sqrt(alignments**2 + slack)).min())


class MinSum(_WithinReach):
    """Go as far as keeps the summed squared distances within an honest update's (Shejwalkar and Houmansadr, 2021)."""

    name: ClassVar[str] = "min-sum"

    def reach(self, benign: Updates, squared_gaps: Array, alignments: Array) -> float:
        return float(np.sqrt(squared_gaps.max()))


class Mimic(InformedAttack):
    """Copy the honest client that lies furthest along the updates' main direction (Karimireddy et al., 2022).

    It does harm only where clients' data differs.
    """

    name: ClassVar[str] = "mimic"

    warmup: Annotated[int, Field(ge=1)] = 10
    """Rounds in which it looks for that client. Then it keeps to it."""

    def check(self, coalition: Coalition) -> None:
        self.need_a_spread(coalition)

    def craft(self, view: AttackerView) -> Tensor:
        benign, state = view.benign, view.state
        extents, ids = state.setdefault("extents", {}), benign.ids.tolist()
        state["rounds"] = state.get("rounds", 0) + 1
        if state["rounds"] <= self.warmup and np.isfinite(benign.norms).all():
            offsets = principal(benign.squared_distances, np.ones(benign.n))[1].tolist()
            extents |= {client: extents.get(client, 0) + x**2 for client, x in zip(ids, offsets, strict=True)}
        return benign.take(np.argmax([extents.get(client, 0) for client in ids], keepdims=True)).matrix[0]
