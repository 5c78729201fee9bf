"""Scoring a run's model, or its clients' own models. Beside the adversary, only this knows who attacks."""

from statistics import fmean

import numpy as np
from torch import Tensor

from fedproof.core.records import Robustness
from fedproof.data.population import HeldOut
from fedproof.kernels.jit import Array
from fedproof.training.evaluation import Score, evaluate, scores
from fedproof.training.layout import Weights
from fedproof.training.pgd import Threat
from fedproof.training.robustness import measure

from .setup import Setup

_MODELS_IN_A_CURVE, _CLIENTS_SCORED, _CLIENTS_LISTED = 10, 100, 1000


class Scorer:
    def __init__(self, setup: Setup, held_out: HeldOut) -> None:
        self._setup, self._engine, self._members = setup, setup.engine, setup.federation.members
        self._examples, self._owners = held_out.examples.to(setup.device), held_out.owners
        self._clients = len(setup.population.ids)
        left_out = setup.federation.adversary.members | setup.experiment.topology.gone(setup.federation)
        honest = np.flatnonzero(~left_out[self._members])
        self._judged = honest if len(honest) else np.arange(len(self._members))

    def overall(self, model: Weights, final: bool = True) -> Score:
        """Of several models, the honest clients' are scored together; before the end, only a few."""
        if not model.is_several:
            return evaluate(self._engine, model, self._examples)
        rows = self._judged if final else self._judged[:: -(-len(self._judged) // _MODELS_IN_A_CURVE)]
        return Score.joined([evaluate(self._engine, model[row], self._examples) for row in rows.tolist()])

    def accuracies(self, model: Weights) -> list[float | None]:
        """Of each client's own model on all the examples; empty if they share one."""
        if not model.is_several or self._clients > _CLIENTS_LISTED:
            return []
        found = {
            c: evaluate(self._engine, model[row], self._examples).accuracy
            for row, c in enumerate(self._members.tolist())
        }
        return [found.get(client) for client in range(self._clients)]

    def by_metric(self, model: Weights) -> float | None:
        labels, models = (
            self._examples.y.cpu().numpy(),
            [model[row] for row in self._judged.tolist()] if model.is_several else [model],
        )
        found = [self._setup.metric.of(self._scores(each, self._examples.x), labels) for each in models]
        return None if None in found else fmean(value or 0 for value in found)

    def clients_by_metric(self, model: Weights) -> list[float | None]:
        """On each one's own examples. A metric of the user's is asked only where they hold several classes."""
        if self._clients > _CLIENTS_SCORED:
            return []
        metric, labels, found = self._setup.metric, self._examples.y.cpu().numpy(), dict[int, float | None]()
        shared = None if model.is_several else self._scores(model, self._examples.x)
        for row, client in enumerate(self._members.tolist()):
            own = np.flatnonzero(self._owners == client)
            if len(set(labels[own].tolist())) > (not metric.is_built_in):
                found[client] = metric.of(
                    self._scores(model[row], self._examples.x[own]) if shared is None else shared[own], labels[own]
                )
        return [found.get(client) for client in range(self._clients)]

    def robustness(self, model: Weights) -> Robustness | None:
        plan, key = self._setup.experiment.evaluation, self._setup.federation.key.at("robustness")
        if not plan.epsilon:
            return None
        models = [model[row] for row in self._judged.tolist()] if model.is_several else [model]
        return measure(
            self._engine, models, self._examples, Threat.of(plan.epsilon, self._setup.dataset.domain), plan, key
        )

    def representative(self, model: Weights) -> Weights:
        return model[int(self._judged[0])] if model.is_several else model

    def by_client(self, model: Weights, overall: Score) -> tuple[list[float | None], list[float | None]]:
        """Each client's accuracy and loss on its own examples, with its own model if it has one."""
        if self._clients > _CLIENTS_LISTED:
            return [], []
        right, losses = overall.right, overall.losses
        if model.is_several:
            right, losses = np.full((2, len(self._owners)), np.nan)
            for row, client in enumerate(self._members.tolist()):
                if len(own := np.flatnonzero(self._owners == client)):
                    score = evaluate(self._engine, model[row], self._examples.take(own))
                    right[own], losses[own] = score.right, score.losses
        return self._means(right), self._means(losses)

    def _scores(self, model: Weights, x: Tensor) -> Array:
        return scores(self._engine, model, x).cpu().numpy()

    def _means(self, values: Array) -> list[float | None]:
        sums, counts = (np.bincount(self._owners + 1, part, self._clients + 1)[1:] for part in (values, None))
        return [float(total / n) if n and np.isfinite(total) else None for total, n in zip(sums, counts, strict=True)]
