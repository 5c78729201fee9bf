"""A server and its clients."""

from collections.abc import Iterator
from typing import ClassVar

from fedproof.core.errors import InputError, NotApplicable, blamed_on
from fedproof.core.settings import Count, Decay
from fedproof.training.layout import Weights
from fedproof.training.optimizers import Optimizer, OptimizerName
from fedproof.training.recipe import Rate

from .stages import Federation, Turn
from .topology import Topology


class Star(Topology):
    """Each round the server sends its model to some clients, aggregates their updates and takes a step."""

    name: ClassVar[str] = "star"
    selects: ClassVar[bool] = True

    per_round: Count | None = None
    """Clients drawn for each round. Left out: all."""
    server_optimizer: OptimizerName = "sgd"
    """The server's optimiser, which takes the reversed aggregate as its gradient."""
    server_lr: Rate | None = None
    """The server's rate. Left out: 1 for SGD and 0.01 for Adam."""
    server_momentum: Decay = 0.0
    """The momentum of the server's SGD."""

    def updates_a_round(self, clients: int) -> int:
        return self.per_round or clients

    def check(self, federation: Federation) -> None:
        clients = len(federation.members)
        if self.updates_a_round(clients) > clients:
            raise NotApplicable(f"{self.per_round} is more than the {clients} clients that there are", "per_round")
        with blamed_on("server_momentum"):
            Optimizer(self.server_optimizer, self.server_momentum)
            if self.server_momentum and federation.rounds == 1:
                raise InputError("would have no effect in a single round; raise rounds or remove it")

    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        optimizer = Optimizer(self.server_optimizer, self.server_momentum)
        memory = federation.memory.setdefault("optimizer", optimizer.fresh(model.parameters))
        rate = self.server_lr or (0.01 if optimizer.name == "adam" else 1.0)
        for number in range(done + 1, federation.rounds + 1):
            asked = federation.selector.draw(model, number, federation.key.at("selection", number))
            exchange = federation.collect(model, asked, number)
            ruling = federation.defend(exchange, number)
            federation.selector.learn(model, asked[~exchange.arrived], exchange.updates)
            if ruling.change:
                direction = -ruling.change.parameters
                optimizer.steer(direction[None], [memory])
                model = Weights(model.parameters.add(direction, alpha=-rate), model.buffers + ruling.change.buffers)
            yield Turn(number, model, exchange, ruling)
