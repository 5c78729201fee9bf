"""Each client's influence over time, as a picture with a pixel for each client and stretch of rounds."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fedproof.core.records import Evidence, Outcome
from fedproof.kernels.jit import Array

from .figures import data_url

_COLUMNS, _ROWS, _NAMED_ROWS = 100, 200, 40
SHARES = [0, 1, 3]  # of an equal share ...
COLOURS = [(255, 255, 255), (140, 185, 220), (8, 40, 95)]  # ... and their colours
ABSENT = (222, 222, 222)


@dataclass(frozen=True)
class Strip:
    title: str
    clients: int
    share: float  # of all influence in the run
    names: list[str]  # of the rows, if there are few enough to name
    rows: int
    source: str


def strips(outcome: Outcome, evidence: Evidence) -> list[Strip]:
    """The attackers and the honest clients apart. There are none if the rule does not explain itself."""
    if np.isnan(evidence["influence"]).any():
        return []
    ids, influence = evidence["ids"], evidence["influence"]
    columns = min(len(ids), _COLUMNS)
    column_of = np.broadcast_to(np.arange(len(ids))[:, None] * columns // len(ids), ids.shape)
    attackers = np.array([outcome.ids.index(client) for client in outcome.attackers], np.int64)
    result = []
    for title, clients in [("Attackers", attackers), ("Honest", np.setdiff1d(np.arange(outcome.clients), attackers))]:
        if len(clients):
            rows, own = min(len(clients), _ROWS), np.isin(ids, clients)
            pixels = np.searchsorted(clients, ids[own]) * rows // len(clients) * columns + column_of[own]
            sums, counts = (
                np.bincount(pixels, weights, rows * columns) for weights in (influence[own] * ids.shape[1], None)
            )
            picture = _picture(sums.reshape(rows, columns), counts.reshape(rows, columns))
            names = [str(outcome.ids[client]) for client in clients] if outcome.clients <= _NAMED_ROWS else []
            result.append(
                Strip(title, len(clients), float(influence[own].sum() / (influence.sum() or 1)), names, rows, picture)
            )
    return result


def _picture(sums: Array, counts: Array) -> str:
    means = sums / np.maximum(counts, 1)
    pixels = np.stack([np.interp(means, SHARES, channel) for channel in zip(*COLOURS, strict=True)], axis=-1)
    pixels[counts == 0] = ABSENT
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, "png")
    return data_url(buffer.getvalue(), "image/png")
