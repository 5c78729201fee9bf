"""A user's plain function as a rule."""

import inspect

from fedproof.core.component import Adopted
from fedproof.core.updates import Updates

from .base import Decision, Rule, ServerView


class FunctionRule(Adopted, Rule):
    """A function of the (n, d) tensor of updates, and of `f` and `state` if it has such parameters."""

    def limit(self, n: int) -> int | None:
        return n - 1 if "f" in inspect.signature(self.target).parameters else None

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        return Decision(self.call(updates.matrix, f=server.f, state=server.state))
