"""What a server can do with examples of its own."""

import numpy as np
import torch
from torch import Tensor, nn

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.keys import Key
from fedproof.core.updates import Updates
from fedproof.data import Examples, Holdings
from fedproof.data.dataset import Classes, Label
from fedproof.data.own import arrays_of
from fedproof.forensics.witness import Witness
from fedproof.models.base import copy_of, outputs_for, takes_floats
from fedproof.training import Training
from fedproof.training.contribution import Contributions
from fedproof.training.engines import choose_engine
from fedproof.training.evaluation import Score, evaluate
from fedproof.training.layout import Weights
from fedproof.training.local import Assignment, Trainer

from .settings import Deployment

_GUESS = Training(steps=5)  # at what nodes do


class Trusted:
    def __init__(self, settings: Deployment, module: nn.Module) -> None:
        self._module, self.is_told = copy_of(module).cpu().float(), settings.training is not None
        with blamed_on("trusted"):
            x, y = arrays_of(settings.trusted)
            x = x.float() if takes_floats(module, x) else x
            count = outputs_for(self._module, x, y)
        self.classes, self._examples = (
            Classes(settings.classes or map(str, range(count))),
            Examples(x, torch.tensor(y).long()),
        )
        if len(self.classes) != count:
            raise InputError(f"should name the model's {count} outputs", "classes")
        recipe, everything = settings.training or _GUESS, Holdings.of_one(np.arange(len(y)))
        self.engine = choose_engine(self._module, x[[0, 0]], count, recipe.batch_sizes(everything.sizes))
        objective = recipe.loss.objective(
            self.engine, self.classes, np.bincount(self._examples.y, minlength=count), x.device
        )
        self.trainer, self.rate = Trainer(self.engine, recipe, self._examples, everything, objective), recipe.base_rate
        typical = int(np.median(list(settings.sizes.values()))) if settings.sizes else len(y)
        self.steps = int(recipe.steps_for(np.array([max(typical, 1)]))[0])

    def score(self, model: Weights) -> Score:
        return evaluate(self.engine, model, self._examples)

    def reference(self, model: Weights, updates: Updates, key: Key) -> Tensor:
        """The server's own update. If it was not told how nodes train, it takes their median length."""
        task = Assignment(model, np.zeros(1, np.int64), np.array([self.steps]), self.rate, key)
        own, lengths = self.trainer.train(task).parameters[0], updates.norms[np.isfinite(updates.norms)]
        return own if self.is_told or not len(lengths) else own * float(np.median(lengths) / (float(own.norm()) or 1))

    def witness(self, nodes: int, rounds: int) -> Witness:
        layout, classes = self.engine.layout, len(self.classes)
        return Witness(self._module, layout, self._examples, classes, nodes, rounds, nodes, baselines=False)

    def ranking(self, label: Label | None, nodes: int) -> Contributions:
        (number,) = [0] if label is None else self.classes.numbers_of([label])
        if not len(rows := np.flatnonzero(self._examples.y == number)):
            raise InputError(f"holds no example of class {self.classes[number]} to rank nodes by", "trusted")
        return Contributions(self.engine, self._examples.take(rows), nodes)
