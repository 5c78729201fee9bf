"""The undefended baseline."""

from typing import ClassVar, Literal

import numpy as np
from torch import Tensor

from fedproof.core.updates import Updates

from .base import Decision, Rule, ServerView


class Mean(Rule):
    """Average the updates (FedAvg; McMahan et al., 2017). One attacker can set the result."""

    name: ClassVar[str] = "mean"
    shows_every_row: ClassVar[bool] = True

    weights: Literal["size", "equal"] = "size"
    """Weight each client by its number of examples, or all alike."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return Decision.weighted(updates, updates.sizes if self.weights == "size" else np.ones(updates.n))

    def combine_buffers(self, buffers: Updates) -> Tensor:
        return self.combine(buffers, ServerView(f=0)).aggregate
