"""Training without a federation, to compare one with."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from fedproof.attacks import Attack, DataAttack
from fedproof.core.errors import NotApplicable
from fedproof.data import Holdings
from fedproof.rules import Pipeline
from fedproof.training.layout import Weights
from fedproof.training.local import Trainer

from .stages import Federation, Turn
from .topology import Topology


class _Unfederated(Topology):
    def updates_a_round(self, clients: int) -> int:
        return 0

    def admit(self, defence: Pipeline, attacks: Sequence[Attack]) -> None:
        if defence.bare_caption() != "mean":
            raise NotApplicable(f"{self.name} training sends no updates for {defence.caption()} to judge", "rule")
        for attack in attacks:
            if not isinstance(attack, DataAttack) or attack.boost != 1 or attack.epochs:
                raise NotApplicable(f"{self.name} training sends no updates for {attack.name} to change", "attacks")


class Pooled(_Unfederated):
    """A baseline: all clients' data in one place. A round takes as many steps as they would together."""

    name: ClassVar[str] = "pooled"

    def models_at_once(self, clients: int) -> int:
        return 1

    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        clients, members = federation.clients, federation.members
        pool = Holdings.of_one(clients.holdings.rows[np.isin(clients.holdings.owners, members)])
        trainer = Trainer(clients.engine, clients.recipe, clients.examples, pool, clients.objective)
        trainer.memories = clients.memories  # which nobody else uses, and a checkpoint keeps
        steps = clients.recipe.steps_for(pool.sizes) * (1 if clients.recipe.epochs else len(members))
        for number in range(done + 1, federation.rounds + 1):
            model = model + trainer.train(federation.assignment(model, np.zeros(1, np.int64), steps, number))[0]
            yield Turn(number, model)


class Solo(_Unfederated):
    """A baseline: each client trains a model of its own. Scores are the mean over the honest clients' models."""

    name: ClassVar[str] = "solo"

    def models_at_once(self, clients: int) -> int:
        return clients

    def play(self, federation: Federation, model: Weights, done: int = 0) -> Iterator[Turn]:
        clients, members = federation.clients, federation.members
        models, steps = model.repeated(len(members)), clients.recipe.steps_for(clients.holdings.sizes[members])
        for number in range(done + 1, federation.rounds + 1):
            models = models + clients.train(federation.assignment(models, members, steps, number))
            yield Turn(number, models)
