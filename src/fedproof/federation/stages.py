"""The stages of a round, which every topology is made of.

select -> poison data -> train -> craft updates -> screen -> rule -> step -> record
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fedproof.core.errors import TooFewUpdates
from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.kernels.jit import Array
from fedproof.rules.pipeline import Pipeline, screen
from fedproof.training.layout import Weights
from fedproof.training.local import Assignment, Trainer

from .adversary import Adversary

_SERVER = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Exchange:
    """A round's traffic, as the server sees it."""

    updates: Updates
    buffers: Updates | None
    reference: Tensor | None  # the server's own update


@dataclass(frozen=True)
class Ruling:
    """What the server made of an exchange."""

    change: Weights | None  # None if too few updates were left
    passed: Array  # a mask: which updates passed screening
    influence: Array  # NaN if the rule does not say


@dataclass(frozen=True)
class Round:
    number: int  # from 1
    exchange: Exchange
    ruling: Ruling
    model: Weights  # after the round


@dataclass(frozen=True)
class Federation:
    clients: Trainer
    server: Trainer | None  # trains on the trusted set, if the defence needs that
    defence: Pipeline
    f: int
    adversary: Adversary
    rounds: int
    key: Key

    def collect(self, model: Weights, ids: Array, number: int) -> Exchange:
        """Send the model to these clients and receive what they choose to send back."""
        recipe, sizes = self.clients.recipe, self.clients.holdings.sizes[ids]
        rate, steps = (recipe.base_rate * recipe.schedule.scale(number - 1, self.rounds), recipe.steps_for(sizes))
        tampering = self.adversary.tampering(ids, number)
        trained = self.clients.train(Assignment(model, ids, steps, rate, self.key.at("batches", number), tampering))
        reference = None
        if self.server:  # as many steps as a typical client, or its update would be too short a yardstick
            typical = np.sort(steps)[len(steps) // 2, None]
            task = Assignment(model, _SERVER, typical, rate, self.key.at("server", number), {})
            reference = self.server.train(task).parameters[0]
        honest = Updates.of(trained.parameters, ids, sizes)
        self.adversary.craft(honest, number, partial(self._rehearse, reference=reference), self.f)
        buffers = Updates.of(trained.buffers, ids, sizes) if len(model.buffers) else None
        return Exchange(Updates.of(trained.parameters, ids, sizes), buffers, reference)

    def defend(self, exchange: Exchange) -> Ruling:
        """Screen the updates and apply the rule."""
        updates, buffers = exchange.updates, exchange.buffers
        screened = screen(updates, self.f, np.isfinite(buffers.norms) if buffers else True)
        passed, influence, change = np.zeros(updates.n, bool), np.zeros(updates.n), None
        passed[screened.kept] = True
        with suppress(TooFewUpdates), np.errstate(invalid="ignore", over="ignore"):
            decision = self.defence.decide(screened, exchange.reference)
            step = decision.aggregate
            change = Weights(step, self.defence.combine_buffers(buffers.take(screened.kept)) if buffers else step[:0])
            influence[screened.kept] = np.nan if decision.influence is None else decision.influence
        return Ruling(change, passed, influence)

    def _rehearse(self, updates: Updates, reference: Tensor | None) -> Tensor:
        try:
            return self.defence.decide(screen(updates, self.f), reference).aggregate
        except TooFewUpdates:
            return torch.zeros_like(updates.matrix[0])
