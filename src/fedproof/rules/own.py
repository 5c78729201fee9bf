"""A user's plain function as a rule."""

import torch

from fedproof.core.component import Adopted
from fedproof.core.errors import InputError
from fedproof.core.updates import Updates

from .base import Decision, Rule, ServerView


class FunctionRule(Adopted, Rule):
    """A function of the (n, d) tensor of updates, and of `f` if it has such a parameter."""

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        aggregate = self.call(updates.matrix.clone(), f=server.f)  # the function may write to its argument
        if getattr(aggregate, "shape", None) != (updates.d,):
            found = tuple(aggregate.shape) if hasattr(aggregate, "shape") else type(aggregate).__name__
            raise InputError(f"{self.label()} should return a vector of shape ({updates.d},), not {found}")
        return Decision(torch.as_tensor(aggregate).detach().to(updates.matrix))
