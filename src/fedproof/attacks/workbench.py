"""What attackers can do on their own machines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from fedproof.core.keys import Key
from fedproof.data import Examples, Holdings
from fedproof.kernels.jit import Array
from fedproof.training import Training
from fedproof.training.engines import Engine
from fedproof.training.layout import Weights
from fedproof.training.local import Trainer
from fedproof.training.loss import Objective, mean_cross_entropy


@dataclass(frozen=True)
class Workbench:
    """The model's code, the agreed recipe and the attackers' own clean examples, pooled."""

    _clients: Trainer
    _rows: Array
    start: Weights  # the model that the first round began with

    @property
    def engine(self) -> Engine:
        return self._clients.engine

    @property
    def recipe(self) -> Training:
        return self._clients.recipe

    @cached_property
    def examples(self) -> Examples:
        return self._clients.examples.take(self._rows)

    def train(
        self, model: Weights, recipe: Training, key: Key, labels: Tensor | None = None,
        objective: Objective = mean_cross_entropy,
    ) -> Weights:  # fmt: skip
        """The model after one round of `recipe` on all these examples, or on other `labels` for them."""
        examples = self.examples if labels is None else Examples(self.examples.x, labels)
        trainer = Trainer(self.engine, recipe, examples, Holdings.of_one(np.arange(len(examples))), objective)
        return trainer.train_one(model, key)
