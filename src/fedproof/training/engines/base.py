"""What every engine offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.kernels.jit import Array
from fedproof.kernels.threads import spread

from ..layout import Layout, Weights

Piece = TypeVar("Piece")
Slopes = Callable[[Tensor], Tensor]  # from the scores to the loss's gradient with respect to them


@dataclass(frozen=True)
class Batch:
    """The inputs of k models end to end, with no padding: model m owns x[starts[m]:starts[m + 1]]."""

    x: Tensor
    starts: Array
    key: Callable[[int], Key]  # for what model m draws, such as dropout masks

    @classmethod
    def of_one(cls, x: Tensor) -> "Batch":
        return cls(x, np.array([0, len(x)]), lambda _: Key(0))

    @property
    def models(self) -> int:
        return len(self.starts) - 1


class Engine(ABC):
    name: str
    has_a_memory = False  # the module may carry something from one call to the next

    def __init__(self, layout: Layout, classes: int, reason: str) -> None:
        self.layout, self.classes, self.reason = layout, classes, reason

    @abstractmethod
    def gradients(self, models: Weights, batch: Batch, slopes: Slopes, out: Tensor) -> None:
        """Write each model's gradient to its row of `out` and update its buffers, in training mode.

        One row of parameters may stand for all models.
        """

    @abstractmethod
    def scores(self, model: Weights, x: Tensor) -> Tensor:
        """One model's output, in evaluation mode."""

    @abstractmethod
    def input_gradients(self, models: Weights, batch: Batch, slopes: Slopes) -> Tensor:
        """The gradient with respect to the inputs, in evaluation mode. `models` are as for `gradients`."""

    @abstractmethod
    def groups(self, models: int, batch: int, steps: int = 1) -> list[slice]:
        """Which models to pass to `gradients` together."""

    @abstractmethod
    def slices(self, examples: int) -> list[slice]:
        """Which examples to pass to `scores` together."""

    def each(self, work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
        """Work through groups or slices, side by side if the engine allows."""
        spread(work, pieces)
