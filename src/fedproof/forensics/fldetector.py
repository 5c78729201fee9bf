"""FLDetector (Zhang, Cao, Jia and Gong, 2022) on a sample of coordinates, as a baseline to compare verdicts with.

It predicts each client's update from its last one, and removes the clients whose predictions fail most. It needs
every client in every round.
"""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array

_WINDOW, _FIRST_TEST, _LAST_TEST, _TEST_EVERY = 10, 50, 100, 10
_COLUMNS, _REFERENCES, _MOST_CLIENTS = 2048, 20, 1000


class FLDetector(Stateful):
    kept = ("removed", "_watching", "_last", "_pairs", "_errors")

    def __init__(self, clients: int, rounds: int) -> None:
        self.removed = np.full(clients, np.nan)  # 1 or 0, once it has judged
        self._rounds, self._watching = rounds, 3 <= clients <= _MOST_CLIENTS
        self._last: tuple[Tensor, Tensor, Array] | None = None
        self._pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=_WINDOW)  # changes of the model and the mean gradient
        self._errors: deque[Tensor] = deque(maxlen=_WINDOW)

    def observe(self, number: int, weights: Tensor, updates: Updates) -> None:
        if not self._watching or number > _LAST_TEST:
            return
        places, order = torch.arange(0, updates.d, updates.d // _COLUMNS | 1), np.argsort(updates.ids)
        model, gradients, ids = (
            weights[places].double().cpu(),
            -updates.columns(places).double().cpu()[order],
            updates.ids[order],
        )
        last, self._last = self._last, (model, gradients, ids)
        if last is None:
            return
        if len(ids) < 3 or not np.array_equal(ids, last[2]):
            self._watching = False
            return
        if len(self._pairs) == _WINDOW:
            errors = (last[1] + hessian_times(model - last[0], self._pairs) - gradients).norm(dim=1)
            self._errors.append((errors / errors.sum()).nan_to_num())
        self._pairs.append((model - last[0], (gradients - last[1]).mean(dim=0)))
        due = number == self._rounds or (number >= _FIRST_TEST and number % _TEST_EVERY == 0)
        if due and len(self._errors) == _WINDOW:
            self.removed[ids] = outliers(torch.stack(list(self._errors)).mean(dim=0).numpy(), Key(number))
            self._watching = not self.removed[ids].any()


def hessian_times(vector: Tensor, pairs: "deque[tuple[Tensor, Tensor]]") -> Tensor:
    """By the compact form of L-BFGS (Byrd, Nocedal and Schnabel, 1994)."""
    s, y = (torch.stack(part) for part in zip(*pairs, strict=True))
    products, scale = s @ y.T, (s[-1] @ y[-1]) / (s[-1] @ s[-1])
    lower, sides = products.tril(-1), torch.cat([scale * s, y])
    middle = torch.cat([torch.cat([scale * s @ s.T, lower], 1), torch.cat([lower.T, -products.diag().diag()], 1)])
    if not middle.isfinite().all():
        return torch.zeros_like(vector)
    return scale * vector - (torch.linalg.pinv(middle, hermitian=True) @ (sides @ vector)) @ sides


def outliers(scores: Array, key: Key) -> Array:
    """The higher of two clusters, if the gap statistic finds more than one (Tibshirani et al., 2001)."""
    if not np.ptp(scores) > 0:
        return np.zeros(len(scores), bool)
    scaled = (scores - scores.min()) / np.ptp(scores)
    logs = np.log(_dispersions(np.vstack([scaled, key.numpy().random((_REFERENCES, len(scores)))]))[0] + 1e-300)
    gaps, slack = logs[1:].mean(axis=0) - logs[0], logs[1:].std(axis=0) * np.sqrt(1 + 1 / _REFERENCES)
    return (scaled > _dispersions(scaled[None])[1][0]) & (gaps[0] < gaps[1] - slack[1])


def _dispersions(samples: Array) -> tuple[Array, Array]:
    """Each row's squared distances to one centre and to its best two, and the last value of the lower cluster."""
    ordered, n = np.sort(samples), samples.shape[1]
    below, sums = np.arange(1, n), (ordered - ordered.mean(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    explained, whole = sums**2 * n / (below * (n - below)), n * ordered.var(axis=1)
    edges = ordered[np.arange(len(ordered)), explained.argmax(axis=1)]
    return np.stack([whole, (whole - explained.max(axis=1)).clip(0)], axis=1), edges
