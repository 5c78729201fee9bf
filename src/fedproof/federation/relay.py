"""One model that travels."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from fedproof.attacks import Attack, InformedAttack
from fedproof.core.errors import InputError, NotApplicable, blamed_on
from fedproof.data.clients import ClientList, numbers_of
from fedproof.kernels.jit import Array
from fedproof.rules import Clip, Mean, Pipeline
from fedproof.training.evaluation import evaluate
from fedproof.training.layout import Weights

from .stages import Federation, Turn
from .topology import Topology

_SCORED = 256  # of a client's examples


class Relay(Topology):
    """One model visits the clients in turn, and each trains it further with an optimiser of its own.

    A round is one visit to each. The server has one update at a time, so its only defence is `clip`.
    """

    name: ClassVar[str] = "relay"
    one_at_a_time: ClassVar[bool] = True

    order: ClientList | None = None
    """Every client, in the order of the visits. Left out: by id."""

    def updates_a_round(self, clients: int) -> int:
        return clients

    def admit(self, defence: Pipeline, attacks: Sequence[Attack]) -> None:
        if not all(isinstance(stage, Mean) or (isinstance(stage, Clip) and stage.norm) for stage in defence.stages):
            usable = '{ name = "clip", norm = ... }'
            raise NotApplicable(f"a relay has one update at a time, so it takes no rule but {usable}", "rule")
        for attack in attacks:
            if isinstance(attack, InformedAttack):
                raise NotApplicable(f"{attack.name} needs several updates of one model, which a relay lacks", "attacks")

    def check(self, federation: Federation) -> None:
        with blamed_on("order"):
            if len(missing := np.setdiff1d(federation.members, self.visits(federation))):
                raise InputError(f"lacks client {federation.ids[missing[0]]!r}; add it, or put it in `exclude`")

    def visits(self, federation: Federation) -> Array:
        order = federation.members if self.order is None else numbers_of(self.order, federation.ids)
        return order[np.isin(order, federation.members)]

    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        visits = self.visits(federation)
        for number in range(done + 1, federation.rounds + 1):
            for client in visits:
                exchange = federation.collect(model, client[None], number)
                ruling = federation.defend(exchange, number)
                model = model + ruling.change if ruling.change else model
                losses = _losses(federation, client, number, exchange.sent, model)
                yield Turn(number, model, exchange, ruling, client == visits[-1], losses)


def _losses(
    federation: Federation, client: int, number: int, received: Weights, passed_on: Weights
) -> dict[str, float]:
    """The client's own account of its loss as the model comes and goes, and the server's check of the result."""
    clients = federation.clients
    held = clients.holdings[client]
    own = clients.gather(held[:: -(-len(held) // _SCORED)], federation.adversary.overlays(number))
    pairs = {
        "arrival_loss": (received, own),
        "leaving_loss": (passed_on, own),
        "trusted_loss": (passed_on, federation.trusted),
    }
    return {name: float(evaluate(clients.engine, *pair).losses.mean()) for name, pair in pairs.items() if len(pair[1])}
