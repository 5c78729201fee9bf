"""What attackers can do on their own machines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.data import Examples, Holdings
from fedproof.kernels.jit import Array
from fedproof.training import Training
from fedproof.training.engines import Engine
from fedproof.training.layout import Weights
from fedproof.training.local import Assignment, Trainer
from fedproof.training.slopes import Objective, mean_cross_entropy


@dataclass(frozen=True)
class Workbench:
    """The model's code, the agreed recipe, and the clean examples of some clients."""

    _clients: Trainer
    _holders: Array
    start: Weights  # the model that the first round began with

    @property
    def engine(self) -> Engine:
        return self._clients.engine

    @property
    def recipe(self) -> Training:
        return self._clients.recipe

    @cached_property
    def examples(self) -> Examples:
        return self.sample(len(self._clients.examples))

    def sample(self, most: int) -> Examples:
        rows = self._clients.holdings.rows[np.isin(self._clients.holdings.owners, self._holders)]
        return self._clients.examples.take(rows[:: max(1, -(-len(rows) // most))])

    def surrogate(self, key: Key) -> Weights:
        """A model that is trained on these examples alone."""
        return self.train(self.start, Training(optimizer="adam", steps=1000), key)

    def train(
        self, model: Weights, recipe: Training, key: Key, labels: Tensor | None = None,
        objective: Objective = mean_cross_entropy,
    ) -> Weights:  # fmt: skip
        """The model after one round of `recipe` on all these examples, or on other `labels` for them."""
        examples = self.examples if labels is None else Examples(self.examples.x, labels)
        trainer = Trainer(self.engine, recipe, examples, Holdings.of_one(np.arange(len(examples))), objective)
        return trainer.train_one(model, key)

    def federation(self, clients: int) -> Callable[[Weights, Key], Updates]:
        """A function that gives the updates of some imagined clients, each with the data of a real one."""
        held = [self._clients.holdings[client] for client in np.resize(self._holders, clients)]
        holdings = Holdings(np.concatenate(held), np.cumsum([0, *map(len, held)]))
        trainer, ids = (
            Trainer(self.engine, self.recipe, self._clients.examples, holdings, self._clients.objective),
            np.arange(clients),
        )
        steps, rate = self.recipe.steps_for(holdings.sizes), self.recipe.base_rate
        return lambda model, key: Updates.of(trainer.train(Assignment(model, ids, steps, rate, key)).parameters)
