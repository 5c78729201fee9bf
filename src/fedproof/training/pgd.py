"""Projected gradient descent on inputs, within a box around each (Madry et al., 2018)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.data.dataset import Domain
from fedproof.kernels import sampling
from fedproof.kernels.jit import Array, aligned


@dataclass(frozen=True)
class Threat:
    """How far an attacker may move each input, and the range that inputs must stay in."""

    radius: Tensor | float
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, epsilon: float, domain: Domain) -> "Threat":
        """`epsilon` is in the data's own units."""
        low, high, _ = domain.extent
        if isinstance(low, int):
            raise InputError("the inputs are tokens, which can't be moved by epsilon")
        if domain.encoder:
            return cls(epsilon * torch.tensor(domain.encoder.units))
        if epsilon > high - low:
            raise InputError(
                f"epsilon is {epsilon:g}, but the inputs only run from {low:g} to {high:g}; use their units"
            )
        return cls(epsilon, low, high)

    def around(self, x: Tensor) -> "Box":
        radius = torch.as_tensor(self.radius, device=x.device)
        low, high = (x - radius).clamp_(min=self.low), (x + radius).clamp_(max=self.high)
        return Box(x, radius, low.minimum(x), high.maximum(x))  # an input may itself lie outside the range


@dataclass(frozen=True)
class Box:
    """All that some inputs may be turned into."""

    centre: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Box":
        return Box(self.centre[rows], self.radius, self.low[rows], self.high[rows])

    def random(self, names: Array, key: Key) -> Tensor:
        """A point for each input, which depends on `key` and its number in `names`, not on the other inputs."""
        draws = aligned(len(names), math.prod(self.centre.shape[1:]))
        sampling.uniform_at(np.uint64(key.value), names, draws)
        moves = torch.from_numpy(draws).view(self.centre.shape).to(self.centre.device).sub_(0.5)
        return torch.addcmul(self.centre, moves, self.radius, value=2).clamp_(self.low, self.high)

    def climb(self, x: Tensor, gradient: Tensor, step: float) -> Tensor:
        """Move `x` in place along the gradient's signs. `step` is a share of the radius."""
        return x.addcmul_(gradient.sign(), self.radius, value=step).clamp_(self.low, self.high)
