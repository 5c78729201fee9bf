"""Scoring a model on held-out examples."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor

from fedproof.core.errors import InputError, blamed_on
from fedproof.core.settings import Count, Settings
from fedproof.data import Examples
from fedproof.data.dataset import Domain
from fedproof.kernels.jit import Array

from .engines import Batch, Engine
from .layout import Weights
from .metrics import Metric
from .pgd import Threat
from .slopes import cross_entropy_slopes

_SEARCH = ("examples", "steps", "step", "restarts")


class Evaluation(Settings):
    """When the model is scored on the test set, which it always is after the last round, and how it is attacked."""

    every: Count | None = None
    """Rounds between scores. Left out: a twentieth of the run."""
    metric: Annotated[Metric, BeforeValidator(Metric.resolve)] | None = None
    """What an audit ranks by. Left out: accuracy, or for an imbalanced task AUROC or balanced accuracy."""
    epsilon: Annotated[float, Field(gt=0, le=1e15)] | None = None
    """Attack the final model's inputs by this much, in the data's own units. Left out: as in adversarial training."""
    examples: Count = 1000
    """The most test examples that are attacked. They are the same for every seed."""
    steps: Annotated[int, Field(ge=1, le=10**4)] = 100
    """Steps of each search."""
    step: Annotated[float, Field(gt=0, le=2)] = 0.1
    """PGD's step, as a share of epsilon."""
    restarts: Annotated[int, Field(ge=1, le=1000)] = 2
    """Further random starts of PGD, and the starts of the margin attack."""

    def check(self, domain: Domain) -> None:
        if self.epsilon:
            with blamed_on("epsilon"):
                Threat.of(self.epsilon, domain)
        elif changed := [key for key in _SEARCH if getattr(self, key) != getattr(Evaluation(), key)]:
            raise InputError("has no effect without `epsilon`", changed[0])

    def is_due(self, done: int, rounds: int) -> bool:
        return done == rounds or done % (self.every or -(-rounds // 20)) == 0


@dataclass(frozen=True)
class Score:
    """An example whose scores are not finite counts as wrong, and is in no column of the confusion matrix."""

    confusion: Array  # true class by predicted class
    totals: Array  # examples of each class
    right: Array  # for each example
    losses: Array

    @classmethod
    def joined(cls, parts: "list[Score]") -> "Score":
        """Several models' scores on the same examples, as one."""
        fields = [np.stack(values) for values in zip(*(vars(part).values() for part in parts), strict=True)]
        return cls(fields[0].sum(axis=0), fields[1].sum(axis=0), fields[2].mean(axis=0), fields[3].mean(axis=0))

    @property
    def loss(self) -> float | None:
        """None if it is not finite."""
        mean = float(self.losses.mean(dtype=np.float64))
        return mean if math.isfinite(mean) else None

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.totals.sum())

    @property
    def class_accuracy(self) -> list[float | None]:
        pairs = zip(self.confusion.diagonal().tolist(), self.totals.tolist(), strict=True)
        return [right / total if total else None for right, total in pairs]


def scores(engine: Engine, model: Weights, x: Tensor) -> Tensor:
    out = model.parameters.new_empty(len(x), engine.classes)
    engine.each(lambda part: out[part].copy_(engine.scores(model, x[part])), engine.slices(len(x)))
    return out


def input_gradients(engine: Engine, model: Weights, examples: Examples) -> Tensor:
    """The gradient of each example's loss with respect to its input, with the model in evaluation mode."""
    out = torch.empty_like(examples.x)

    def fill(part: slice) -> None:
        batch, slopes = Batch.of_one(examples.x[part]), partial(cross_entropy_slopes, labels=examples.y[part])
        out[part] = engine.input_gradients(model[None], batch, slopes)

    engine.each(fill, engine.slices(len(examples)))
    return out


def evaluate(engine: Engine, model: Weights, examples: Examples) -> Score:
    values, classes = scores(engine, model, examples.x), engine.classes
    # Class by example: reductions along a short last axis are several times slower.
    table, labels = np.ascontiguousarray(values.cpu().numpy().T), examples.y.cpu().numpy()
    with np.errstate(invalid="ignore", over="ignore"):
        best = table.max(axis=0)
        table -= best
        losses = np.log(np.exp(table).sum(axis=0)) - table[labels, np.arange(len(labels))]
    cells, finite = labels * classes + values.argmax(dim=1).cpu().numpy(), np.isfinite(best)
    confusion = np.bincount(cells[finite], minlength=classes**2).reshape(classes, classes)
    return Score(confusion, np.bincount(labels, minlength=classes), finite & (cells == labels * (classes + 1)), losses)
