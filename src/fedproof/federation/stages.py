"""The stages of a round, which every topology is made of.

select -> poison data -> train -> craft updates -> network -> screen -> rule -> step -> record
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor

from fedproof.attacks.rehearsal import Rehearsal
from fedproof.core.errors import TooFewUpdates
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.state import Stateful
from fedproof.core.updates import Updates
from fedproof.data import Examples
from fedproof.data.dataset import Domain
from fedproof.kernels.jit import Array
from fedproof.rules import ServerView
from fedproof.rules.pipeline import Pipeline, screen
from fedproof.training.evaluation import Score, evaluate
from fedproof.training.layout import Layout, Weights
from fedproof.training.local import Assignment, Trainer

from .adversary import Adversary
from .network import Network
from .selection import Selector

_SERVER = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Exchange:
    """A round's traffic, as the server sees it."""

    sent: Weights
    rate: float
    steps: int  # that a typical client was asked to take
    asked: Array
    arrived: Array  # a mask: whose update came back
    updates: Updates
    buffers: Updates | None
    reference: Tensor | None  # the server's own update


@dataclass(frozen=True)
class Ruling:
    """What the server made of an exchange."""

    change: Weights | None  # None if too few updates were left
    passed: Array  # a mask: which updates passed screening
    influence: Array  # NaN if the rule does not say
    problem: str | None = None  # why there is no change


@dataclass(frozen=True)
class Turn:
    """A round, or in a relay one visit."""

    number: int  # of the round, from 1
    model: Weights  # afterwards; a row for each member, if they have models of their own
    exchange: Exchange | None = None  # None where there is no server
    ruling: Ruling | None = None
    ends_round: bool = True
    losses: dict[str, float] = field(default_factory=dict)  # around a relay's hand-over
    tally: Counter[str] = field(default_factory=Counter)  # of a gossip's `dropped`, `skipped` and `over_f`


@dataclass(frozen=True)
class Federation(Stateful):
    kept = ("clients", "server", "adversary", "network", "selector", "rule_state", "memory")

    ids: Sequence[Id]  # of all clients
    members: Array  # the numbers of those that take part
    clients: Trainer
    domain: Domain
    trusted: Examples
    server: Trainer | None  # trains on the trusted set, if the defence needs that
    defence: Pipeline
    f: int
    adversary: Adversary
    network: Network
    selector: Selector
    edges: Array | None  # of the learning graph, among peers
    rounds: int
    key: Key
    rule_state: dict[str, Any] = field(default_factory=dict)
    memory: dict[str, Any] = field(default_factory=dict)  # the topology's own

    def assignment(self, model: Weights, ids: Array, steps: Array, number: int) -> Assignment:
        recipe = self.clients.recipe
        rate = recipe.base_rate * recipe.schedule.scale(number - 1, self.rounds)
        sparring = recipe.adversarial.sparring(number, self.domain) if recipe.adversarial else None
        return Assignment(
            model, ids, steps, rate, self.key.at("batches", number), self.adversary.overlays(number), sparring
        )

    @cached_property
    def sizes(self) -> Array:
        """Each client's number of examples. A fake one claims to be typical."""
        sizes = self.clients.holdings.sizes
        return np.where(sizes, sizes, int(np.median(sizes[sizes > 0])))

    def train(self, model: Weights, ids: Array, number: int, reference: Tensor | None = None) -> Weights:
        """What these clients choose to send, given one model or one each."""
        real = self.clients.holdings.sizes[ids] > 0
        trained = self._train(model, ids[real], number) if real.any() else model.repeated(0)
        trained = trained if real.all() else self.adversary.with_fakes(trained, ids, real)
        self.adversary.boost(trained.parameters, ids, number)
        honest, view = Updates.of(trained.parameters, ids, self.sizes[ids]), self._view(model, reference)
        rehearsal = Rehearsal(self.defence, replace(view, key=self.key.at("rehearsal", number)))
        for row, vector in self.adversary.craft(honest, model, number, rehearsal):
            trained.parameters[row] = vector
        self.adversary.craft_buffers(trained.buffers, ids, number)
        return trained

    def collect(self, model: Weights, asked: Array, number: int) -> Exchange:
        """Send the model to these clients and receive what the network lets through."""
        steps = self.clients.recipe.steps_for(self.sizes[asked])
        own = self.assignment(model, _SERVER, np.sort(steps)[len(asked) // 2, None], number)
        # The server takes as many steps as a typical client, or its update would be too short a yardstick.
        own = replace(own, key=self.key.at("server", number), overlays=())
        reference = self.server.train(own).parameters[0] if self.server else None
        reached, arrived = self.network.passes(model, asked, number)
        ids, rows = asked[reached], np.flatnonzero(arrived[reached])
        sent = self.train(model, ids, number, reference) if len(ids) else model.repeated(0)
        updates, buffers = (Updates.of(part, ids, self.sizes[ids]).take(rows) for part in sent.parts)
        self.network.eavesdrop(model, updates)
        for row, vector in self.network.substitutes(updates, number).items():
            sent.parameters[rows[row]] = vector
        return Exchange(
            model, own.rate, int(own.steps[0]), asked, arrived, updates, buffers if buffers.d else None, reference
        )

    def defend(self, exchange: Exchange, number: int) -> Ruling:
        server = replace(self._view(exchange.sent, exchange.reference), key=self.key.at("rule", number))
        return defend(exchange, self.defence, server, self.clients.engine.layout)

    def _train(self, model: Weights, ids: Array, number: int) -> Weights:
        steps = self.adversary.steps(ids, self.clients.recipe.steps_for(self.sizes[ids]), number)
        task = self.assignment(model, ids, steps, number)
        return self.clients.train(replace(task, frozen=self.adversary.frozen(model, ids, number)))

    def _view(self, model: Weights, reference: Tensor | None) -> ServerView:
        score = scorer(partial(evaluate, self.clients.engine, examples=self.trusted), model)
        return ServerView(self.f, reference, state=self.rule_state, score=score)


def defend(exchange: Exchange, defence: Pipeline, server: ServerView, layout: Layout) -> Ruling:
    """Screen the updates and apply the rule. A simulated server and a real one both come through here."""
    updates, buffers = exchange.updates, exchange.buffers
    screened = screen(updates, server.f, layout.are_sound(buffers, exchange.sent) if buffers else True)
    passed, influence = np.zeros(updates.n, bool), np.zeros(updates.n)
    passed[screened.kept] = True
    with np.errstate(invalid="ignore", over="ignore"):
        try:
            decision = defence.decide(screened.updates, replace(server, f=screened.f))
        except TooFewUpdates as objection:
            return Ruling(None, passed, influence, objection.problem)
        step = decision.aggregate
        influence[screened.kept] = np.nan if decision.influence is None else decision.influence
        return Ruling(
            Weights(step, defence.combine_buffers(buffers.take(screened.kept)) if buffers else step[:0]),
            passed,
            influence,
        )


def scorer(examine: Callable[[Weights], Score], model: Weights) -> Callable[[Tensor], tuple[float, float]]:
    """From a step to the error and loss after it."""

    def score(step: Tensor) -> tuple[float, float]:
        found = examine(Weights(model.parameters + step, model.buffers))
        return 1 - found.accuracy, np.inf if found.loss is None else found.loss

    return score
