"""SGD with momentum, and Adam, for clients and the server alike. Both follow torch.optim exactly.

"ema" steps along a running mean of the gradients, which is the client momentum of Karimireddy et al. (2021).
"""

from dataclasses import dataclass
from typing import Literal, TypedDict

import torch
from torch import Tensor

from fedproof.core.errors import InputError

OptimizerName = Literal["sgd", "adam", "ema"]

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class Memory(TypedDict):
    """What an optimiser remembers about one model."""

    averages: tuple[Tensor, ...]
    steps: int


@dataclass(frozen=True)
class Optimizer:
    name: OptimizerName
    momentum: float

    def __post_init__(self) -> None:
        if self.momentum and self.name == "adam":
            raise InputError('momentum has no effect with Adam, which has its own; remove it or use "sgd"')
        if self.name == "ema" and not self.momentum:
            raise InputError('"ema" is plain SGD without momentum; set that, as in momentum = 0.9')

    @property
    def vectors_kept(self) -> int:
        return 2 if self.name == "adam" else 1 if self.momentum else 0

    def fresh(self, like: Tensor) -> Memory:
        return Memory(averages=tuple(torch.zeros_like(like) for _ in range(self.vectors_kept)), steps=0)

    def steer(self, gradients: Tensor, memories: list[Memory]) -> None:
        """Replace each row of gradients by the direction that the model steps against."""
        if not self.vectors_kept:
            return
        rows, means = gradients.unbind(), [memory["averages"][0] for memory in memories]
        for memory in memories:
            memory["steps"] += 1
        if self.name != "adam":
            torch._foreach_mul_(means, self.momentum)
            torch._foreach_add_(means, rows, alpha=1 - self.momentum if self.name == "ema" else 1)
            torch._foreach_copy_(rows, means)
            return
        squares = [memory["averages"][1] for memory in memories]
        torch._foreach_lerp_(means, rows, 1 - _BETAS[0])
        torch._foreach_lerp_(squares, gradients.square_().unbind(), 1 - _BETAS[1])
        torch._foreach_copy_(rows, squares)
        torch._foreach_div_(rows, [1 - _BETAS[1] ** memory["steps"] for memory in memories])
        gradients.sqrt_().add_(_EPSILON).reciprocal_()
        torch._foreach_mul_(rows, means)
        torch._foreach_div_(rows, [1 - _BETAS[0] ** memory["steps"] for memory in memories])
