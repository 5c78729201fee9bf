"""Jumps in the loss as a relay's model passes from one client to the next."""

from collections.abc import Sequence

import numpy as np

from fedproof.core.records import Evidence, Id
from fedproof.core.summaries import Jump

_FACTOR, _MARGIN = 2.0, 0.3


def jumps(evidence: Evidence, ids: Sequence[Id]) -> list[Jump]:
    """Hand-overs after which the loss typically doubles. It jumps into and out of a bad client, so each names two."""
    if "arrival_loss" not in evidence:
        return []
    visits = evidence["ids"][0].tolist()
    left = np.append(np.nan, evidence["leaving_loss"].ravel()[:-1]).reshape(-1, len(visits))
    found = []
    for place, client in enumerate(visits):
        pairs = np.stack([left[:, place], evidence["arrival_loss"][:, place]], axis=1)
        if len(pairs := pairs[np.isfinite(pairs).all(axis=1)]):
            before, after = np.median(pairs, axis=0)
            if after > max(_FACTOR * before, before + _MARGIN):
                found.append(Jump(source=ids[visits[place - 1]], target=ids[client], before=before, after=after))
    return found
