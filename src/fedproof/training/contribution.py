"""Ranking clients by what they do for one class (Severi et al., 2022). Attackers and servers both use it."""

import numpy as np

from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.kernels.jit import Array

from .engines import Engine
from .evaluation import evaluate
from .layout import Weights


class Contributions(Stateful):
    """Each client's mean effect on the loss of some examples, as far as the observer can tell."""

    kept = ("_sums", "_counts", "_pending")

    def __init__(self, engine: Engine, examples: Examples, clients: int) -> None:
        self._engine, self._examples = engine, examples
        self._sums, self._counts = np.zeros((2, clients))
        self._pending: tuple[float, Array] | None = None

    def see_updates(self, sent: Weights, updates: Updates) -> None:
        before = self._loss(sent)
        for client, update in zip(updates.ids, updates.matrix, strict=True):
            self._record(client[None], self._loss(Weights(sent.parameters + update, sent.buffers)) - before)

    def see_senders(self, sent: Weights, ids: Array) -> None:
        """Where single updates are hidden, all senders share the change that the next model shows."""
        self._pending = self._loss(sent), ids

    def see_model(self, model: Weights) -> None:
        if self._pending:
            (before, ids), self._pending = self._pending, None
            self._record(ids, self._loss(model) - before)

    def best(self, count: int, among: Array) -> Array:
        """Those in the mask `among` that lowered the loss most. A client that was never seen is never one."""
        seen = np.flatnonzero(among & (self._counts > 0))
        return seen[np.argsort(self._sums[seen] / self._counts[seen], kind="stable")[:count]]

    def _loss(self, model: Weights) -> float:
        return float(evaluate(self._engine, model, self._examples).losses.mean())

    def _record(self, ids: Array, change: float) -> None:
        if np.isfinite(change):
            self._sums[ids] += change
            self._counts[ids] += 1
