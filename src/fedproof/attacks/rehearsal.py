"""Trying updates on a rule before sending them."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.rules import Pipeline, ServerView
from fedproof.rules.pipeline import screen


@dataclass(frozen=True)
class Rehearsal:
    """A rule as an attacker can try it: on a copy of its state, and with other random draws than the server's."""

    rule: Pipeline
    server: ServerView
    _is_own: bool = False

    def __call__(self, updates: Updates, for_good: bool = False) -> Tensor:
        """`for_good` lets the state move on, and is for a rule that was made `afresh`."""
        screened, reference = screen(updates, self.server.f), self.server.reference
        if reference is None and self.rule.needs_trusted_data:  # an honest update must stand in for it
            reference = updates.take(np.zeros(1, np.int64)).matrix[0]
        server = replace(self.server, f=screened.f, reference=reference)
        return self.rule.rehearse(screened.updates, server, self.server.state if for_good and self._is_own else None)

    @classmethod
    def afresh(cls, rule: Pipeline, n: int, f: int, key: Key) -> "Rehearsal":
        """A rule for n updates, without the server's state, or the filters that need its data."""
        if any(stage.needs_a_server for stage in rule.stages):
            rule = Pipeline(*(stage for stage in rule.stages if not stage.needs_a_server))
        return cls(copy.deepcopy(rule), rule.capped(ServerView(f, key=key), n), True)
