"""Trust that starts from the server's own data."""

from typing import ClassVar

import numpy as np

from fedproof.core.errors import InputError
from fedproof.core.updates import Updates

from .base import Decision, Rule, ServerView


class FLTrust(Rule):
    """Weight updates by their cosine with the server's own, at its length (Cao et al., 2021).

    The server trains on its trusted set, whose size and bias are `holdout.trusted` and `holdout.bias`.
    An update that points away from the server's gets no trust. If none is trusted, the step is zero.
    """

    name: ClassVar[str] = "fltrust"
    needs_trusted_data: ClassVar[bool] = True

    def combine(self, updates: Updates, server: ServerView) -> Decision:
        if server.reference is None:
            raise InputError("fltrust needs the server's own update; pass it as reference=")
        length = Updates.of(server.reference[None]).norms[0]
        inverse_norms = np.divide(1, updates.norms, out=np.zeros(updates.n), where=updates.norms > 0)
        trust = np.maximum(updates.dot(server.reference), 0) * inverse_norms  # the cosine, times `length`
        return Decision(updates.weighted_sum(trust / (trust.sum() or 1) * length * inverse_norms), lambda: trust)
